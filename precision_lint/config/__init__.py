"""What to lint, for which Keras, with which rules, and which findings to hide."""
