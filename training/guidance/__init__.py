"""What training adds to advice: topics, a drafted profile, and remarks on the data."""
