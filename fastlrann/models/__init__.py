"""The kinds of model, what they share, and their files."""
