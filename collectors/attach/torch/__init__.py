"""Finds a hand-written torch loop, and gives it a `TorchHook`."""
