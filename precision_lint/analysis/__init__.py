"""Follows names and values through a project without running it."""
