# SplitMix64. Its state is a counter, so each block of work can start its own stream.

cdef extern from *:
    const uint64_t GOLDEN "0x9E3779B97F4A7C15ULL"


cdef inline uint64_t scramble(uint64_t z) noexcept nogil:
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    state[0] += GOLDEN
    return scramble(state[0])


cdef inline void fill_random(uint64_t* state, uint64_t* words, Py_ssize_t count) noexcept nogil:
    cdef uint64_t counter = state[0]
    cdef Py_ssize_t n
    for n in range(count):
        counter += GOLDEN
        words[n] = scramble(counter)
    state[0] = counter


cdef inline uint64_t substream(uint64_t key, uint64_t number) noexcept nogil:
    key ^= random_bits(&number)
    return random_bits(&key)


cdef inline int32_t below(uint64_t bits, uint64_t bound) noexcept nogil:
    """Map the low 32 bits onto 0 .. bound - 1."""
    return <int32_t>((<uint32_t>bits * bound) >> 32)
