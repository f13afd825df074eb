"""The HTTP service over a store of bundles."""
