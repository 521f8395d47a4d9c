"""What a vehicle has on board besides its drive: the PLC, a keyboard handle, and files."""
