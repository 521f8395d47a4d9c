"""A plant without hardware: clock, physics, faults and checks."""
