"""SEER vehicles, over the Robokit TCP API."""
