# Arithmetic on whole vector registers.

cdef extern from "kernels/simd.h" nogil:
    ctypedef struct vec:
        pass
    enum:
        LANES
        BAND
        RIVALS
        STRIP
        FAST_BYTES
    vec vload(const float* source)
    void vstore(float* target, vec a)
    vec splat(float value)
    vec first_lane(float value)  # and zeros in the others
    vec in_register(vec a)  # the same value, which the compiler may not leave in memory
    vec vadd(vec a, vec b)
    vec vsub(vec a, vec b)
    vec vmul(vec a, vec b)
    vec vdiv(vec a, vec b)
    vec vmax(vec a, vec b)
    vec vmin(vec a, vec b)
    vec mul_add(vec a, vec b, vec c)
    vec if_greater(vec a, vec b, vec yes, vec no)
    vec if_bit(vec words, int bit, vec yes, vec no)
    uint32_t greater_bits(vec a, vec b)
    vec zip_low(vec a, vec b)
    vec zip_high(vec a, vec b)
    vec fold_pair(vec a, vec b, Py_ssize_t half)  # one step of `totals`
    vec as_exponent(vec a)
    # These read each lane as a signed integer, or as two halves of 16 bits.
    vec as_integer(vec a)
    vec low_half_up(vec a)
    # Add to each half of c the products of its two bytes in a (0 to 127) and in b (-127 to 127).
    vec add_byte_pairs(vec a, vec b, vec c)

    ctypedef struct dvec:  # LANES / 2 doubles
        pass
    dvec dload(const double* source)
    void dstore(double* target, dvec a)
    dvec dsplat(double value)
    dvec dmul_add(dvec a, dvec b, dvec c)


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
        rows[r] = fold_pair(rows[r], rows[r + half], half)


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


cdef inline void exponentials(vec* x, Py_ssize_t count, float times) noexcept nogil:
    """Replace up to four x by exp(times * x), whose exponents must be within 80 of 0.

    It is 2 ** n times a polynomial in the rest. Each step is taken for all of them before the next,
    so that their long chains overlap.
    """
    cdef vec rounder = splat(12582912 + 127)  # adding it leaves n + 127 in the low bits
    cdef vec scale = splat(times * 1.4426950408889634)
    cdef vec shifted[4]
    cdef vec series[4]
    cdef Py_ssize_t n
    for n in range(count):
        shifted[n], series[n] = mul_add(x[n], scale, rounder), splat(0.00132647273)
    for n in range(count):
        x[n] = mul_add(x[n], scale, vsub(rounder, shifted[n]))
    # The minimax fit of 2 ** x, with a relative error under 1e-7.
    horner(series, x, count, 0.00967151305)
    horner(series, x, count, 0.0555073375)
    horner(series, x, count, 0.240222421)
    horner(series, x, count, 0.693146978)
    horner(series, x, count, 1)
    for n in range(count):
        x[n] = vmul(series[n], as_exponent(shifted[n]))


cdef inline void horner(vec* series, const vec* x, Py_ssize_t count, float term) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(count):
        series[n] = mul_add(series[n], x[n], splat(term))


cdef inline vec log_one_plus(vec x) noexcept nogil:
    """log(1 + x) for 0 <= x <= 1, as the series of 2 atanh(x / (2 + x))."""
    cdef vec z = vdiv(x, vadd(x, splat(2)))
    cdef vec square = vmul(z, z)
    cdef vec series = mul_add(square, splat(2.0 / 9), splat(2.0 / 7))
    series = mul_add(series, square, splat(2.0 / 5))
    series = mul_add(series, square, splat(2.0 / 3))
    return vmul(z, mul_add(series, square, splat(2)))
