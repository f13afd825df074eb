"""One request's way through `NodeModel`: parse, batch, run, report."""
