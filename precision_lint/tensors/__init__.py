"""What is known of a tensor, and what operations make of that, in any framework."""
