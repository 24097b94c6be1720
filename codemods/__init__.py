"""One module per rewrite: how to mend a finding."""
