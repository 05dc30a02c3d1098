include "_kernels.pyx"  # setup.py compiles this copy for AVX2
