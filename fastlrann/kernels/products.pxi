# Scores of a factorization. Every path adds the same terms in the same order, so a pair's score
# has the same bits wherever it is computed, and equal items tie exactly.

cdef enum:
    PANEL = 2 * LANES  # items that are scored together
    SLAB = 2 * PANEL   # items that are compared with a bar together
    TILE = 512         # items whose scores stay in the first-level cache

USERS_AT_ONCE = BAND


cdef pack_items(const float[:, ::1] factors, const float[::1] bias):
    """Transpose items into panels: a row of biases, then a row for each dimension."""
    cdef Py_ssize_t item, k, count = factors.shape[0], p = factors.shape[1]
    packed = aligned_zeros(((count + PANEL - 1) // PANEL, p + 1, PANEL))
    cdef float[:, :, ::1] panels = packed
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


cdef struct Tile:
    # A band of users and a range of items. Each array has a row for each of those users.
    Py_ssize_t top, band, first, size
    float* scores          # rows TILE apart
    const float* added     # to the scores, if it is not NULL
    Py_ssize_t added_step
    float bars[BAND]       # what a score must reach to matter
    uint32_t slabs[BAND]   # a bit for each slab that may hold such a score


cdef inline uint64_t bits_above(const float* scores, Py_ssize_t size, float bar) noexcept nogil:
    """Which of a panel's or a slab's scores are above `bar`."""
    cdef uint64_t bits = 0
    cdef Py_ssize_t at
    for at from 0 <= at < size by LANES:
        bits |= <uint64_t>greater_bits(vload(scores + at), splat(bar)) << at
    return bits


cdef inline uint32_t slabs_above(const float* scores, Py_ssize_t size, float bar) noexcept nogil:
    """Which slabs have a score above `bar`. A branch for each would often be mispredicted."""
    cdef uint32_t slabs = 0
    cdef Py_ssize_t at
    cdef vec top
    for at from 0 <= at < size by SLAB:
        top = vmax(vmax(vload(scores + at), vload(scores + at + LANES)),
                   vmax(vload(scores + at + PANEL), vload(scores + at + 3 * LANES)))
        slabs |= <uint32_t>(greater_bits(top, splat(bar)) != 0) << at // SLAB
    return slabs


cdef inline void pad_scores(float* scores, Py_ssize_t size) noexcept nogil:
    while size % SLAB:
        scores[size] = -INFINITY
        size += 1


cdef void add_extra(Tile* tile) noexcept nogil:
    """Add to the scores what is to be added, if anything, and find the slabs that matter."""
    cdef Py_ssize_t u
    cdef float* scores
    for u in range(tile.band):
        scores = tile.scores + u * TILE
        if tile.added:
            add_to(scores, tile.added + u * tile.added_step, tile.size)
        pad_scores(scores, tile.size)
        tile.slabs[u] = slabs_above(scores, tile.size, tile.bars[u])


cdef struct Factors:
    const float* rows
    const float* bias
    Py_ssize_t p


cdef inline Factors factors_of(const float[:, ::1] rows, const float[::1] bias) noexcept nogil:
    return Factors(&rows[0, 0], &bias[0], rows.shape[1])


cdef void score_listed(Factors user, Factors item, const int32_t* users, const int32_t* items,
                       Py_ssize_t count, float* scores) noexcept nogil:
    cdef Py_ssize_t first, n, k, at
    cdef const float* u[4]
    cdef const float* i[4]
    cdef vec sums[4]
    cdef float lanes[LANES]
    for first in range(0, count, 4):  # four chains of additions hide each other's latency
        for n in range(4):
            at = min(first + n, count - 1)
            u[n], i[n] = user.rows + users[at] * user.p, item.rows + items[at] * item.p
            sums[n] = splat(item.bias[items[at]] + user.bias[users[at]])
        for k in range(user.p):
            for n in range(4):
                sums[n] = mul_add(splat(u[n][k]), splat(i[n][k]), sums[n])
        for n in range(min(4, count - first)):
            vstore(lanes, sums[n])
            scores[first + n] = lanes[0]


@cython.final
cdef class Products:
    """The items of a factorization, packed on request in the forms that ranking reads."""

    cdef Factors item
    cdef const float[:, ::1] item_rows
    cdef const float[::1] item_bias
    cdef float[:, :, ::1] panels
    cdef Sketch sketch
    cdef Py_ssize_t items

    def __init__(self, const float[:, ::1] items, const float[::1] item_bias):
        self.item_rows, self.item_bias, self.item = items, item_bias, factors_of(items, item_bias)
        self.items, self.panels, self.sketch = items.shape[0], None, None

    def pack(self, const double[::1] balance):
        """With a `balance`, make a sketch too.

        Callers hold a lock: packing twice would free an array that a thread is reading.
        """
        if self.panels is None:
            self.panels = pack_items(self.item_rows, self.item_bias)
        if balance is not None and self.sketch is None and self.item.p <= SKETCH_P:
            sketch = Sketch(self.item_rows, self.item_bias, balance)
            with cython.critical_section(self):  # other threads may be ranking already
                self.sketch = sketch

    cdef bint has_sketch(self):
        with cython.critical_section(self):
            return self.sketch is not None

    def score(self, const float[:, ::1] factors, const float[::1] bias, const int32_t[::1] users,
              const int32_t[::1] items):
        scores = np.empty(users.shape[0], np.float32)
        cdef float[::1] out = scores
        if users.shape[0]:
            with nogil:
                score_listed(factors_of(factors, bias), self.item, &users[0], &items[0],
                             users.shape[0], &out[0])
        return scores

    def rows(self, const float[:, ::1] factors, const float[::1] bias, const int32_t[::1] users):
        """Return the scores of all the packed items for each of these users."""
        rows = np.empty((users.shape[0], self.items), np.float32)
        cdef float[:, ::1] out = rows
        cdef float scores[BAND * TILE]
        cdef Py_ssize_t first, size, top, band, u
        with nogil:
            for first from 0 <= first < self.items by TILE:
                size = min(<Py_ssize_t>TILE, self.items - first)
                for top from 0 <= top < users.shape[0] by BAND:
                    band = min(<Py_ssize_t>BAND, users.shape[0] - top)
                    self.score_tile(factors_of(factors, bias), &users[top], band, first, size, scores)
                    for u in range(band):
                        memcpy(&out[top + u, first], scores + u * TILE, size * sizeof(float))
        return rows

    cdef void score_tile(self, Factors user, const int32_t* users, Py_ssize_t band, Py_ssize_t first,
                         Py_ssize_t size, float* scores) noexcept nogil:
        cdef const float* rows[BAND]
        cdef float bias[BAND]
        cdef const float* panel
        cdef Py_ssize_t u, at, p = user.p
        for u in range(BAND):
            at = users[min(u, band - 1)]
            rows[u], bias[u] = user.rows + at * p, user.bias[at]
        for at from 0 <= at < size by PANEL:
            panel = &self.panels[(first + at) // PANEL, 0, 0]
            if band == 1:
                score_panel(rows, bias, 1, panel, p, scores + at)
            else:
                score_panel(rows, bias, BAND, panel, p, scores + at)
