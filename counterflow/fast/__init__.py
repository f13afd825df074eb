"""Ways to run a batch: the PyTorch reference, and faster routes to the same answers."""
