"""Small helpers that the library, training and the service share."""
