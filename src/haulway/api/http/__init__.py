"""HTTP: the operations as routes, with what only browsers need."""
