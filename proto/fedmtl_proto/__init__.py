"""The wire format: `fedmtl.proto` and the stubs that `make stubs` generates from it."""
