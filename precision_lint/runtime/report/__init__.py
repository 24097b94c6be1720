"""The verifier's reports: one file for each format."""
