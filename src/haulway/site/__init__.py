"""What a plant consists of, and the files that describe it."""
