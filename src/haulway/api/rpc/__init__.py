"""gRPC: the server, `SystemService`, and the means to add a device service."""
