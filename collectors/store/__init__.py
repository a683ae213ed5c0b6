"""The on-disk format. This is the only part of `collectors` that `reporting` may import."""
