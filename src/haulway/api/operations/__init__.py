"""What a caller can ask of a site server. Each operation hands on to the part that holds the logic."""
