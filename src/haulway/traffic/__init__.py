"""Which vehicle drives where, and when."""
