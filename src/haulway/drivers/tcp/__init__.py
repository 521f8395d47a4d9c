"""What the drivers of devices on plain TCP share, and their simulators."""
