"""GRACIE: counterfactuals for classifiers of whole graphs that change over time.

Nothing is imported here, so that the client can use `queries` and `answers` without PyTorch.
"""
