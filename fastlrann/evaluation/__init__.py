"""Measure a model: ranking metrics, errors and the covariance analysis."""
