"""The gate that every command to a device passes."""
