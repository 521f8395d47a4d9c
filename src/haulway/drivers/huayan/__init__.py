"""Huayan (Han's) Elfin arms, over their text protocol."""
