"""One module for each command. Each has `register(app)`, and imports its work only when run."""
