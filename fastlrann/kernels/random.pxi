# SplitMix64. Its state is a counter, so each block of work can start its own stream.

cdef inline uint64_t random_bits(uint64_t* state) noexcept nogil:
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t z = state[0]
    z = (z ^ (z >> 30)) * 0xBF58476D1CE4E5B9ULL
    z = (z ^ (z >> 27)) * 0x94D049BB133111EBULL
    return z ^ (z >> 31)


cdef inline uint64_t substream(uint64_t key, uint64_t number) noexcept nogil:
    key ^= random_bits(&number)
    return random_bits(&key)


cdef inline int32_t below(uint64_t bits, uint64_t bound) noexcept nogil:
    """Map the low 32 bits onto 0 .. bound - 1."""
    return <int32_t>((<uint32_t>bits * bound) >> 32)
