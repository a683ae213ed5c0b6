"""Lightning's insides: finding the trainer, following its hooks, and why it stopped."""
