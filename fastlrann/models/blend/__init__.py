"""The blend of signals that `fastlrann.fit` returns."""
