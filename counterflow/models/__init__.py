"""The classifiers. Each maps scaled features, (N, W), and the normalised adjacency Â to calibrated logits."""
