"""Runs Python abstractly. It knows no framework: each plugs in through `semantics.py`."""
