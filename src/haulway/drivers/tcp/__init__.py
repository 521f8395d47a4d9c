"""What the drivers of cell devices on plain TCP share, and their simulators."""
