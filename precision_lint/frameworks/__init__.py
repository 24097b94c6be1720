"""What is known about each framework: its behaviour, and the questions that rules ask."""
