"""What is proved about a candidate, from the user's own problem and whoever proposed it."""
