"""Versioned, immutable, checksummed bundles on disk."""

from counterflow.store.bundle import Bundle, Contents, Manifest
from counterflow.store.refs import Ref
from counterflow.store.store import Store

__all__ = ["Bundle", "Contents", "Manifest", "Ref", "Store"]
