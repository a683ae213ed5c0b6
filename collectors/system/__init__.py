"""Probes of the host and its GPUs, and the threads that sample them."""
