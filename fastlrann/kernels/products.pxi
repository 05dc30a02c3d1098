# Scores of a factorization. Every path adds the same terms in the same order, so a pair's score
# has the same bits wherever it is computed, and equal items tie exactly.

cdef enum:
    PANEL = 2 * LANES  # items that are scored together
    BAND = 6           # users that are scored together
    TILE = 512         # items whose scores stay in the first-level cache


def pack_items(const float[:, ::1] factors, const float[::1] bias):
    """Transpose items into panels: a row of biases, then a row for each dimension."""
    cdef Py_ssize_t item, k, count = factors.shape[0], p = factors.shape[1]
    packed = aligned_zeros(((count + PANEL - 1) // PANEL, p + 1, PANEL))
    cdef float[:, :, ::1] panels = packed
    with nogil:
        for item in range(count):
            panels[item // PANEL, 0, item % PANEL] = bias[item]
            for k in range(p):
                panels[item // PANEL, k + 1, item % PANEL] = factors[item, k]
    return packed


cdef inline void score_panel(const float** users, const float* bias, Py_ssize_t band,
                             const float* panel, Py_ssize_t p, float* scores) noexcept nogil:
    """Score one panel for `band` users, into rows TILE apart. `band` is a constant once inlined."""
    cdef vec left[BAND]
    cdef vec right[BAND]
    cdef vec a = vload(panel), b = vload(panel + LANES), factor
    cdef Py_ssize_t u, k
    for u in range(band):
        left[u], right[u] = vadd(a, splat(bias[u])), vadd(b, splat(bias[u]))
    for k in range(p):
        panel += PANEL
        a, b = vload(panel), vload(panel + LANES)
        for u in range(band):
            factor = splat(users[u][k])
            left[u], right[u] = mul_add(factor, a, left[u]), mul_add(factor, b, right[u])
    for u in range(band):
        vstore(scores + u * TILE, left[u])
        vstore(scores + u * TILE + LANES, right[u])


def score_pairs(const float[:, ::1] user_factors, const float[::1] user_bias,
                const float[:, ::1] item_factors, const float[::1] item_bias,
                const int32_t[::1] users, const int32_t[::1] items, float[::1] scores):
    cdef Py_ssize_t first, n, k, at, count = users.shape[0]
    cdef const float* u[4]
    cdef const float* i[4]
    cdef vec sums[4]
    cdef float lanes[LANES]
    with nogil:
        for first in range(0, count, 4):  # four chains of additions hide each other's latency
            for n in range(4):
                at = min(first + n, count - 1)
                u[n], i[n] = &user_factors[users[at], 0], &item_factors[items[at], 0]
                sums[n] = splat(item_bias[items[at]] + user_bias[users[at]])
            for k in range(user_factors.shape[1]):
                for n in range(4):
                    sums[n] = mul_add(splat(u[n][k]), splat(i[n][k]), sums[n])
            for n in range(min(4, count - first)):
                vstore(lanes, sums[n])
                scores[first + n] = lanes[0]
