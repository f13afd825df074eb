"""Work over many nodes of a loaded model: reports, rechecks and audits."""
