"""Text edits that codemods share: calls, statements, imports and helper functions."""
