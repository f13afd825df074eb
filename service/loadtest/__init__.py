"""A load generator for a running server. It needs no PyTorch."""
