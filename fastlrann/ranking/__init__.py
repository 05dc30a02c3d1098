"""From scores to lists and ranks, a batch of users at a time."""
