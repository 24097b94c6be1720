"""The edits with which `enable` takes a float32 PyTorch script to mixed precision."""
