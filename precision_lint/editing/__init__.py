"""Plans, which are plain data, and the LibCST transformers that carry them out."""
