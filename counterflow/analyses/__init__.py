"""Work over many nodes of a model: reports, rechecks, audits and feature importance."""
