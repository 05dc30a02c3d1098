"""The signals that a blend adds up, one in each file."""
