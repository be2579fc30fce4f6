"""Changes of variables that make a program easier.

Each has the new `program`, a way to `enter` a warm start, and a way for a candidate to `leave`.
"""
