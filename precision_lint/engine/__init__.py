"""Runs the rules over a project, and applies fixes in memory until nothing changes."""
