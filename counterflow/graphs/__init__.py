"""Features and links in the forms that models compute with."""
