"""The methods, each written once against views. Every module here is imported when the registry is read."""
