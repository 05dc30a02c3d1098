# Upper bounds on scores, from copies of the users and the items at a byte a factor.
#
# The copy is a quarter of the size, and its products take a quarter of the time. Only the items
# whose bound could enter a list are then scored exactly, so the result does not change.
#
# Each row is a `unit` times whole numbers, plus an error. The whole numbers are short enough for
# every product to fit in 16 bits. With a and q for the two rows' numbers, and d and e for their
# errors, (a + d) . (q + e) is at most a . q + |d| |q| + |a + d| |e|. That is tightest where a column is
# as large in both, so each column of the items is first multiplied by a power of two, its `balance`,
# and that of the users divided by it.

cdef enum:
    SKETCH_P = 1024    # beyond it, the bounds are too loose to help
    LONGEST = 181      # of a row's whole numbers: its square fits in 16 bits
    ITEM_OFFSET = 64   # makes the items' bytes positive
    HEAD = 4           # vectors of biases at the start of a slab, and then as many of units
    MOST_HOPEFUL = 48  # in a tile, and 16 more for each user


cdef inline double rounding_share(Py_ssize_t p) noexcept nogil:
    """Covers the float32 rounding of a score and of its bound, relative to their terms."""
    return (p + 8) / 4194304.0


cdef inline float raised(float bias, Py_ssize_t p) noexcept nogil:
    return bias + rounding_share(p) * fabsf(bias) + 1e-25


cdef struct Rounding:
    float unit
    double error  # its length, in units


cdef Rounding round_row(const float* row, const double* scales, Py_ssize_t p, int most,
                        int32_t* numbers) noexcept nogil:
    """Write whole numbers of at most `most`, and then a zero."""
    cdef double squares = 0, largest = 0, error = 0, steps, per_unit
    cdef float unit
    cdef Py_ssize_t k
    for k in range(p):
        steps = row[k] * scales[k]
        squares, largest = squares + steps * steps, max(largest, fabs(steps))
    unit = max(sqrt(squares) / (LONGEST - 0.51 * sqrt(p)), largest / most, 1e-30)
    per_unit = 1.0 / unit
    for k in range(p):
        steps = row[k] * scales[k] * per_unit
        numbers[k] = <int32_t>(steps + 256.5) - 256
        error += (steps - numbers[k]) * (steps - numbers[k])
    numbers[p] = 0
    return Rounding(unit, sqrt(error))


@cython.final
cdef class Sketch:
    """Slabs of items. After its biases and units, a slab has two vectors for each two factors.

    The low halves of a vector's lanes hold LANES items, and the high halves the next LANES.
    """

    cdef float[:, :, ::1] slabs
    cdef double[::1] user_scales
    cdef Py_ssize_t pairs
    cdef double error  # the largest of any item

    def __init__(self, const float[:, ::1] factors, const float[::1] bias, const double[::1] balance):
        cdef Py_ssize_t item, pair, vector, lane, count = factors.shape[0], p = factors.shape[1]
        cdef int32_t numbers[SKETCH_P + 1]
        cdef uint16_t* codes
        cdef Rounding rounding
        self.pairs, self.user_scales = (p + 1) // 2, 1 / np.asarray(balance)
        self.slabs = aligned_zeros(((count + SLAB - 1) // SLAB, 2 * HEAD + 2 * self.pairs, LANES))
        with nogil:
            for item in range(count):
                vector, lane = item % SLAB // LANES, item % LANES
                rounding = round_row(&factors[item, 0], &balance[0], p, ITEM_OFFSET - 1, numbers)
                self.error = max(self.error, rounding.error)
                self.slabs[item // SLAB, vector, lane] = raised(bias[item], p)
                self.slabs[item // SLAB, HEAD + vector, lane] = rounding.unit
                codes = <uint16_t*>&self.slabs[item // SLAB, 2 * HEAD + vector // 2, lane] + vector % 2
                for pair in range(self.pairs):
                    codes[pair * SLAB] = (numbers[2 * pair] + ITEM_OFFSET
                                          | numbers[2 * pair + 1] + ITEM_OFFSET << 8)


cdef struct Probe:
    # A user. Each of the words that follow it holds two of their numbers, twice.
    float scale     # of a sum in the high half of a lane
    float slack     # what the errors may hide, in the item's units
    float bias
    uint32_t start  # of both sums in a lane, which takes the items' offset off


cdef inline void bound_slab(const Probe** probes, Py_ssize_t band, const float* slab,
                            Py_ssize_t pairs, Tile* tile, Py_ssize_t at) noexcept nogil:
    """Bound the slab `at` this place of the tile. `band` is a constant once inlined."""
    cdef vec left[BAND]
    cdef vec right[BAND]
    cdef vec a, b, word
    cdef const float* codes = slab + 2 * HEAD * LANES
    cdef float* bounds
    cdef Py_ssize_t u, pair
    for u in range(band):
        left[u] = right[u] = splat((<const float*>&probes[u].start)[0])
    for pair in range(pairs):
        if band == 1:  # which waits for memory
            prefetch_row(codes + (pair + 16) * PANEL, PANEL)
        a, b = vload(codes + pair * PANEL), vload(codes + pair * PANEL + LANES)
        for u in range(band):
            word = splat((<const float*>(probes[u] + 1))[pair])
            left[u] = in_register(add_byte_pairs(a, word, left[u]))
            right[u] = in_register(add_byte_pairs(b, word, right[u]))
    for u in range(band):
        bounds = tile.scores + u * TILE + at
        a = bound_panel(probes[u][0], left[u], slab, bounds)
        b = bound_panel(probes[u][0], right[u], slab + PANEL, bounds + PANEL)
        tile.slabs[u] |= <uint32_t>(greater_bits(vmax(a, b), splat(tile.bars[u])) != 0) << at // SLAB


cdef inline vec bound_panel(Probe probe, vec sums, const float* biases, float* bounds) noexcept nogil:
    """Write the bounds, and return their maxima. A lane's low half can only raise its high one."""
    cdef vec scale = splat(probe.scale), slack = splat(probe.slack), bias = splat(probe.bias)
    cdef const float* units = biases + HEAD * LANES
    cdef vec low = mul_add(mul_add(as_integer(low_half_up(sums)), scale, slack), vload(units),
                           vadd(vload(biases), bias))
    cdef vec high = mul_add(mul_add(as_integer(sums), scale, slack), vload(units + LANES),
                            vadd(vload(biases + LANES), bias))
    vstore(bounds, low)
    vstore(bounds + LANES, high)
    return vmax(low, high)


@cython.final
cdef class Screen:
    """A batch of users, rounded to match a sketch."""

    cdef Products products
    cdef Factors user
    cdef const int32_t* users
    cdef uint32_t[:, ::1] probes
    cdef Py_ssize_t failures, rest  # tiles given up in a row, and how many more not to try

    def __init__(self, Products products, const float[:, ::1] factors, const float[::1] bias,
                 const int32_t[::1] users):
        """The caller keeps the arrays alive."""
        cdef Py_ssize_t n, pair, p = factors.shape[1], pairs = products.sketch.pairs
        cdef int32_t total
        cdef int32_t numbers[SKETCH_P + 1]
        cdef Rounding own
        cdef double slack
        self.products, self.user, self.users = products, factors_of(factors, bias), &users[0]
        self.probes = np.empty((users.shape[0], 4 + pairs), np.uint32)
        for n in range(users.shape[0]):
            own = round_row(&factors[users[n], 0], &products.sketch.user_scales[0], p, 127, numbers)
            total = 0
            for pair in range(pairs):
                total += numbers[2 * pair] + numbers[2 * pair + 1]
                self.probes[n, 4 + pair] = 0x10001U * (
                    <uint8_t>numbers[2 * pair] | <uint8_t>numbers[2 * pair + 1] << 8)
            slack = LONGEST * (own.error + products.sketch.error + LONGEST * rounding_share(p))
            (<Probe*>&self.probes[n, 0])[0] = Probe(
                own.unit / 65536, own.unit * slack, raised(bias[users[n]], p),
                0x10001U * <uint16_t>(-ITEM_OFFSET * total))

    cdef bint score_tile(self, Tile* tile) noexcept nogil:
        """Write each score that reaches its user's bar, and something lower for the rest.

        Gives up, and returns False, where too many would need their exact score.
        """
        cdef int32_t users[MOST_HOPEFUL + 16 * BAND + SLAB]
        cdef int32_t items[MOST_HOPEFUL + 16 * BAND + SLAB]
        cdef int32_t owners[MOST_HOPEFUL + 16 * BAND + SLAB]
        cdef float exact[MOST_HOPEFUL + 16 * BAND + SLAB]
        cdef Factors item = self.products.item
        cdef Py_ssize_t u, at, n, count = 0
        cdef uint64_t bits
        cdef uint32_t slabs
        if self.rest:
            self.rest -= 1
            return False
        for u in range(tile.band):  # a score that ties with the bar must be exact too
            tile.bars[u] -= 2.4e-7 * fabsf(tile.bars[u]) + 1e-30
        self.bound_tile(tile)
        if tile.added:
            add_extra(tile)
        for u in range(tile.band):
            slabs = tile.slabs[u]
            while slabs:
                at, slabs = SLAB * lowest_bit(slabs), slabs & (slabs - 1)
                bits = bits_above(tile.scores + u * TILE + at, SLAB, tile.bars[u])
                while bits:
                    n, bits = at + lowest_bit(bits), bits & (bits - 1)
                    if n < tile.size:
                        users[count], items[count] = self.users[tile.top + u], tile.first + n
                        prefetch_row(item.rows + items[count] * item.p, item.p)
                        owners[count], count = u, count + 1
                if count > MOST_HOPEFUL + 16 * tile.band:
                    self.rest, self.failures = min(self.failures, 15), self.failures + 1
                    return False
        self.failures = 0
        if count:
            score_listed(self.user, item, users, items, count, exact)
        for n in range(count):
            u, at = owners[n], items[n] - tile.first
            tile.scores[u * TILE + at] = (exact[n] + tile.added[u * tile.added_step + at]
                                          if tile.added else exact[n])
        return True

    cdef void bound_tile(self, Tile* tile) noexcept nogil:
        cdef const Probe* probes[BAND]
        cdef const float* slab
        cdef Py_ssize_t u, at, pairs = self.products.sketch.pairs
        for u in range(BAND):
            probes[u], tile.slabs[u] = <Probe*>&self.probes[tile.top + min(u, tile.band - 1), 0], 0
        for at from 0 <= at < tile.size by SLAB:
            slab = &self.products.sketch.slabs[(tile.first + at) // SLAB, 0, 0]
            if tile.band == 1:
                bound_slab(probes, 1, slab, pairs, tile, at)
            else:
                bound_slab(probes, BAND, slab, pairs, tile, at)
