"""How the framework adapters see inside a training step."""
