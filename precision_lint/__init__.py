"""A linter, codemod and runtime verifier for mixed precision in Keras and PyTorch."""

__version__ = "0.3.0"
