"""One module per rule: what is wrong, and its documentation."""
