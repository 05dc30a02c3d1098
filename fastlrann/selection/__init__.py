"""Choose among models on validation data."""
