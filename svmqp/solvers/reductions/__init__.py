"""Changes of variables that make a program easier, each with its way back."""
