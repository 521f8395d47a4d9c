"""The actions that the vehicle knows, by what they act on."""
