"""Verified counterfactual explanations for graph classifiers.

A name is public if a module lists it in `__all__`. `counterflow.client` talks to a server, and
`counterflow.node_model` and `counterflow.dynamic.model` answer from the bundles of `counterflow.store`.
Nothing is imported here, so that the client starts without PyTorch.
"""
