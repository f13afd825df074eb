"""Model work, off the event loop: queued in lanes, batched, and run in threads or in a second process."""
