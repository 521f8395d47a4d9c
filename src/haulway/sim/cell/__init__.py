"""A simulated device of each kind that a work cell knows, with momentum, a link that takes time, and faults."""
