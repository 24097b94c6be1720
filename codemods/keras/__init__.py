"""The codemods that only Keras has. Each overrides a shared one for the same rule."""
