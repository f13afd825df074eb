"""Kernels that run a batch of queries: the PyTorch reference, and faster routes to the same answers."""
