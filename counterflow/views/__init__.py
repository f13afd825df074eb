"""A model's exact response to edits of single nodes, with the rest of the graph fixed."""
