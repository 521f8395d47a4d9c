"""One model of the VDA 5050 messages, and a codec for each version."""
