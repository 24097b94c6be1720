"""A linter and codemod for mixed-precision TensorFlow and Keras code."""

__version__ = "0.1.0"
