"""The classifiers, and the views through which a search scores candidates on them."""
