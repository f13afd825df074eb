"""A user's own model: any module that is called as `module(x, edge_index)`."""

from counterflow.classifiers.own import model as model
