# Upper bounds on scores, from a copy of the items at a byte a factor.
#
# Ranking for one user is limited by memory, and the copy is a quarter of the size. Only the items
# whose bound could enter the list are then scored exactly, so the result does not change.
# A 32-bit word holds four factors: the nth is the top half of the word shifted left by n bytes.

cdef enum:
    SKETCH_P = 1024  # beyond it, the bounds are too loose to help
    MOST_HOPEFUL = 64


cdef inline double rounding_share(Py_ssize_t p) noexcept nogil:
    """Covers the float32 rounding of a score and of its bound, relative to their terms."""
    return (p + 8) / 4194304.0


cdef sketch_items(const float[:, ::1] factors, const float[::1] bias):
    """Panels with a row each for the bias, the unit and the error's length, then the words."""
    cdef Py_ssize_t item, k, word, byte, p = factors.shape[1], words = (p + 3) // 4
    packed = aligned_zeros(((factors.shape[0] + PANEL - 1) // PANEL, 3 + words, PANEL))
    cdef float[:, :, ::1] panels = packed
    cdef uint32_t[:, :, ::1] bits = packed.view(np.uint32)
    cdef double value, length, error, decoded, slack = rounding_share(p)
    cdef float unit
    cdef uint32_t code
    for item in range(factors.shape[0]):
        unit, length, error = 1e-20, 0, 0
        for k in range(p):
            unit = max(unit, fabsf(factors[item, k]) / 126)
        for word in range(words):
            code = 0
            for byte in range(3, -1, -1):  # last factor first, as it blurs the one before it
                k = 4 * word + byte
                value = factors[item, k] if k < p else 0
                code >>= 8
                code |= <uint32_t><int32_t>floor(value / unit - code / 16777216.0 + 0.5) << 24
                decoded = (<int32_t>code >> 16) / 256.0 * unit
                length += value * value
                error += (decoded - value) * (decoded - value)
            bits[item // PANEL, 3 + word, item % PANEL] = code
        panels[item // PANEL, 0, item % PANEL] = bias[item] + slack * fabsf(bias[item]) + 1e-25
        panels[item // PANEL, 1, item % PANEL] = unit / 256.0
        panels[item // PANEL, 2, item % PANEL] = sqrt(error) + slack * sqrt(length)
    return packed


cdef struct Probe:
    # A user as 16-bit multiples of `unit`, in pairs that line up with a word's halves.
    Factors side
    int32_t user
    float unit
    float bias, length, error  # all rounded up; `error` is the most that the pairs' rounding hides
    uint32_t pairs[SKETCH_P]


cdef void aim_probe(Probe* probe, Factors side, int32_t user) noexcept nogil:
    cdef const float* row = side.rows + user * side.p
    cdef double squares = 0, size = 0, error = 0, steps
    cdef int32_t whole
    cdef Py_ssize_t k
    for k in range(side.p):
        squares += <double>row[k] * row[k]
        size += fabsf(row[k])
    probe.unit = max(size / 32000, 1e-30)  # so that no sum of products passes 31 bits
    memset(probe.pairs, 0, (side.p // 2 + 2) * sizeof(uint32_t))
    for k in range(side.p):
        steps = row[k] / <double>probe.unit
        whole = <int32_t>floor(steps + 0.5)
        error += fabs(steps - whole)
        probe.pairs[k // 4 * 2 + k % 2] |= <uint32_t>(whole & 0xFFFF) << (0 if k & 2 else 16)
    probe.user, probe.length, probe.error = user, sqrt(squares) * 1.001, error * 32800
    probe.side = side
    probe.bias = side.bias[user] + rounding_share(side.p) * fabsf(side.bias[user])


cdef inline void bound_panel(Probe* probe, const float* panel, Py_ssize_t words,
                             float* bounds) noexcept nogil:
    cdef const float* pairs = <const float*>probe.pairs
    cdef vec sums[4]
    cdef vec code
    cdef Py_ssize_t n, word, half
    cdef const float* row
    for n in range(4):
        sums[n] = splat(0)
    for word in range(words):
        prefetch_row(panel + (word + 16) * PANEL, PANEL)
        for half in range(2):
            code = vload(panel + (3 + word) * PANEL + half * LANES)
            sums[half] = add_pairs(code, splat(pairs[2 * word]), sums[half])
            sums[2 + half] = add_pairs(byte_up(code), splat(pairs[2 * word + 1]), sums[2 + half])
    for half in range(2):
        row = panel + half * LANES
        code = vadd(vadd(as_integer(sums[half]), as_integer(sums[2 + half])), splat(probe.error))
        code = mul_add(vmul(code, vload(row + PANEL)), splat(probe.unit),
                       vadd(vload(row), splat(probe.bias)))
        vstore(bounds + half * LANES, mul_add(splat(probe.length), vload(row + 2 * PANEL), code))


cdef bint screen_tile(Products products, Probe* probe, Py_ssize_t first, Py_ssize_t size, float bar,
                      const float* added, float* scores) noexcept nogil:
    """Write each score that is above `bar`, and something no higher than `bar` for the rest.

    A score includes its entry of `added`, if that is given.
    Gives up, and returns False, where too many would need their exact score.
    """
    cdef int32_t hopeful[MOST_HOPEFUL + PANEL]
    cdef float exact[MOST_HOPEFUL + PANEL]
    cdef Py_ssize_t at, n, count = 0, words = products.sketch.shape[1] - 3
    cdef const float* panel = &products.sketch[first // PANEL, 0, 0]
    cdef uint32_t bits
    for at from 0 <= at < size by PANEL:
        bound_panel(probe, panel, words, scores + at)
        panel += (3 + words) * PANEL
        if added:
            add_to(scores + at, added + at, min(<Py_ssize_t>PANEL, size - at))
        bits = panel_bits(scores + at, bar)
        while bits:
            n, bits = first + at + lowest_bit(bits), bits & (bits - 1)
            if n < first + size:
                prefetch_row(products.item.rows + n * products.item.p, products.item.p)
                hopeful[count] = n
                count += 1
        if count > MOST_HOPEFUL:
            return False
    score_listed(probe.side, products.item, &probe.user, 0, hopeful, count, exact)
    for n in range(count):
        at = hopeful[n] - first
        scores[at] = exact[n] + added[at] if added else exact[n]
    return True
