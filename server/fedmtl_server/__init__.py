"""The coordinator: aggregation, the round engine and the gRPC service. It never holds a row."""
