"""`diagnose`: runs a script under the probe, and turns what it shows into findings."""
