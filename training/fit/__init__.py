"""Fitting a graph's two classifiers, and gathering what serving them needs."""
