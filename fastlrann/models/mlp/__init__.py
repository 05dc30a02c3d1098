"""Neural rankers with manual backpropagation."""
