"""The sequence factors: a low-rank model of what comes next."""
