"""One request's way, in order: parse it, search, give the verdict, and write the reply."""
