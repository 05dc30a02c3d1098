"""Order-constrained non-negative matrix factorization."""
