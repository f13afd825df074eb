"""The parts of `NodeModel`: between the user's names and units, and the explainers' tensors."""
