# Arithmetic on whole vector registers.

cdef extern from "kernels/simd.h" nogil:
    ctypedef struct vec:
        pass
    enum:
        LANES
    vec vload(const float* source)
    void vstore(float* target, vec a)
    vec splat(float value)
    vec vadd(vec a, vec b)
    vec vsub(vec a, vec b)
    vec vmul(vec a, vec b)
    vec vdiv(vec a, vec b)
    vec vmax(vec a, vec b)
    vec mul_add(vec a, vec b, vec c)
    vec if_greater(vec a, vec b, vec yes, vec no)
    vec if_bit(vec words, int bit, vec yes, vec no)
    uint32_t greater_bits(vec a, vec b)
    vec zip_low(vec a, vec b)
    vec zip_high(vec a, vec b)
    vec as_exponent(vec a)
    # These read each lane as a signed integer, or as two of 16 bits.
    vec as_integer(vec a)
    vec byte_up(vec a)
    vec add_pairs(vec a, vec b, vec c)  # c plus the products of the halves of a and b


cdef inline float total(vec a) noexcept nogil:
    cdef float lanes[LANES]
    cdef Py_ssize_t half = LANES // 2
    while half:
        a = vadd(zip_low(a, a), zip_high(a, a))
        half //= 2
    vstore(lanes, a)
    return lanes[0]


cdef inline float dot_from(const float* a, const float* b, Py_ssize_t at,
                           Py_ssize_t end) noexcept nogil:
    cdef vec sums = splat(0)
    cdef float rest = 0
    while at + LANES <= end:
        sums = mul_add(vload(a + at), vload(b + at), sums)
        at += LANES
    while at < end:
        rest += a[at] * b[at]
        at += 1
    return total(sums) + rest


cdef inline void add_to(float* target, const float* source, Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t at
    for at in range(size):
        target[at] += source[at]


cdef inline void fold(vec* rows, Py_ssize_t half) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(half):
        rows[r] = vadd(zip_low(rows[r], rows[r + half]), zip_high(rows[r], rows[r + half]))


cdef inline vec totals(vec* rows) noexcept nogil:
    """Sum each of LANES vectors into its own lane. Overwrites `rows`."""
    if LANES > 8:  # spelt out, as compilers keep a loop over halves in memory
        fold(rows, 8)
    if LANES > 4:
        fold(rows, 4)
    fold(rows, 2)
    fold(rows, 1)
    return rows[0]


cdef inline void riffle(const vec* rows, vec* mixed) noexcept nogil:
    cdef Py_ssize_t r
    for r in range(LANES // 2):
        mixed[2 * r] = zip_low(rows[r], rows[r + LANES // 2])
        mixed[2 * r + 1] = zip_high(rows[r], rows[r + LANES // 2])


cdef inline void transpose(const float** sources, Py_ssize_t column, float* target) noexcept nogil:
    """Write a LANES x LANES square, transposed, as consecutive vectors: log2(LANES) riffles."""
    cdef vec rows[LANES]
    cdef vec mixed[LANES]
    cdef Py_ssize_t r
    for r in range(LANES):
        rows[r] = vload(sources[r] + column)
    riffle(rows, mixed)
    riffle(mixed, rows)
    if LANES > 4:
        riffle(rows, mixed)
    if LANES > 8:
        riffle(mixed, rows)
    for r in range(LANES):
        vstore(target + r * LANES, mixed[r] if LANES == 8 else rows[r])


cdef inline vec exp_negative(vec x) noexcept nogil:
    """exp(x) for x <= 0, as 2**n times a Taylor series on the remainder."""
    cdef vec rounder = splat(12582912 + 127)  # adding it leaves n + 127 in the low bits
    x = vmax(splat(-80), x)
    cdef vec shifted = mul_add(x, splat(1.4426950408889634), rounder)
    cdef vec rest = mul_add(vsub(shifted, rounder), splat(-0.6931471805599453), x)
    cdef vec series = mul_add(rest, splat(1.0 / 720), splat(1.0 / 120))
    series = mul_add(series, rest, splat(1.0 / 24))
    series = mul_add(series, rest, splat(1.0 / 6))
    series = mul_add(series, rest, splat(0.5))
    series = mul_add(series, rest, splat(1))
    series = mul_add(series, rest, splat(1))
    return vmul(series, as_exponent(shifted))


cdef inline vec log_one_plus(vec x) noexcept nogil:
    """log(1 + x) for 0 <= x <= 1, as the series of 2 atanh(x / (2 + x))."""
    cdef vec z = vdiv(x, vadd(x, splat(2)))
    cdef vec square = vmul(z, z)
    cdef vec series = mul_add(square, splat(2.0 / 9), splat(2.0 / 7))
    series = mul_add(series, square, splat(2.0 / 5))
    series = mul_add(series, square, splat(2.0 / 3))
    return vmul(z, mul_add(series, square, splat(2)))
