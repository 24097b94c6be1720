"""The codemods that only PyTorch has. Each overrides a shared one for the same rule."""
