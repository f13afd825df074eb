"""The routes. They only translate: the registry finds the model, and the scheduler runs it."""
