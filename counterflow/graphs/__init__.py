"""The graph, edits to it and its subgraphs; and its features' columns, scales, rules and text."""
