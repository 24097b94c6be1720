"""Runs a program before and after migration and compares how it trains."""
