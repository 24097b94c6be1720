"""Finding, decoding and writing source files and notebooks."""
