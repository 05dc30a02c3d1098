# The processor and its memory.

cdef extern from "kernels/platform.h" nogil:
    bint atomic_swap_if(int64_t* counter, int64_t old, int64_t value)
    int64_t atomic_get(int64_t* counter)
    void atomic_set(int64_t* counter, int64_t value)
    void yield_core()
    void prefetch(const void* address)
    int lowest_bit(uint64_t bits)
    bint has_avx2()
    bint has_avx512()
    unsigned flush_denormals()
    void restore_denormals(unsigned mode)

cdef enum:
    LINE = 16  # floats in a cache line; rows in training are padded to a multiple


cdef inline void prefetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t at
    for at from 0 <= at < width by LINE:
        prefetch(row + at)


def supported_variants():
    """Name the builds that this processor can run, slowest first."""
    return ["baseline"] + ["avx2"] * has_avx2() + ["avx512"] * has_avx512()


def padded_width(Py_ssize_t p):
    """Return how many floats a row of p takes, in whole cache lines."""
    return (p + LINE - 1) // LINE * LINE


def aligned_zeros(shape, dtype=np.float32):
    """Return zeros that start on a cache line and share none with another array."""
    size = int(prod(shape) if isinstance(shape, tuple) else shape) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 128, np.uint8)
    cdef uint8_t[::1] view = raw
    skip = -<size_t>&view[0] % 64
    return raw[skip:skip + size].view(dtype).reshape(shape)
