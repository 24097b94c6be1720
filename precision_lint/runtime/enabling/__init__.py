"""`enable`: takes a float32 program to mixed precision, and compares the two."""
