"""The package `haulway.v1`: .proto files, and the code that protoc generates from them."""
