"""Changing a stored model's graph: extensions, a server's submissions, and erasure."""
