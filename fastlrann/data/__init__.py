"""From files, frames and matrices to `Interactions`."""
