"""The classifiers, each with its view. Every module here is imported when the registry is first read."""
