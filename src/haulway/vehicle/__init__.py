"""The controller that runs on board a vehicle."""
