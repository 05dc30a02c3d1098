"""What the fits share: the epoch loop, recipes, examples and starting points."""
