"""HTTP, gRPC, and the access gateway that both use."""
