"""One folder for each outside protocol, with its wire-level simulator beside it."""
