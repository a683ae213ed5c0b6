"""The insides of Hugging Face's trainer: its events, its settings, and why it stopped."""
