"""The fixes: those for every framework here, and the others in its folder."""
