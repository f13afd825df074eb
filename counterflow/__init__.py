"""Counterfactual explanations for graph classifiers."""
