"""What all the other packages stand on: threads, limits, checks and the choice of kernels."""
