"""Runs a training script under observation, inside the interpreter that has the framework.

This package needs only the standard library, NumPy and the framework, runs on Python 3.8, and
imports nothing from the rest of precision-lint. The parent process imports only `schema`.
"""
