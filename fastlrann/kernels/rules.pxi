# Lists under rules. A user's scores are all at hand, and the best is drawn again and again from
# the maxima of its chunks, so a list is full and best first however deep the rules make it go.

cdef enum:
    STRETCH = 16 * LANES  # items whose maxima share one vector


cdef struct Repeats:  # the items that a user has, and how many more of them the list may take
    const int32_t* items
    Py_ssize_t count, left


cdef inline void find_maxima(const float* scores, float* maxima, Py_ssize_t first,
                             Py_ssize_t end) noexcept nogil:
    cdef Py_ssize_t chunk, at
    cdef vec even, odd
    for chunk in range(first, end):
        even = odd = splat(-INFINITY)
        for at from 0 <= at < STRETCH by PANEL:
            even = vmax(even, vload(scores + chunk * STRETCH + at))
            odd = vmax(odd, vload(scores + chunk * STRETCH + at + LANES))
        vstore(maxima + chunk * LANES, vmax(even, odd))


cdef inline Py_ssize_t first_at_least(const float* values, Py_ssize_t size,
                                      vec bar) noexcept nogil:
    cdef Py_ssize_t at
    cdef uint32_t below
    for at from 0 <= at < size by LANES:
        below = greater_bits(bar, vload(values + at))
        if below != (1 << LANES) - 1:
            return at + lowest_bit(~below)
    return 0


cdef inline Entry draw_best(float* scores, float* maxima, Py_ssize_t chunks) noexcept nogil:
    """Take out the best item, which is the earliest among equals. Its score is -inf at the end."""
    cdef vec top = splat(-INFINITY)
    cdef Py_ssize_t chunk, item, half = LANES // 2
    for chunk in range(chunks):
        top = vmax(top, vload(maxima + chunk * LANES))
    while half:
        top = vmax(zip_low(top, top), zip_high(top, top))
        half //= 2
    chunk = first_at_least(maxima, chunks * LANES, top) // LANES
    item = chunk * STRETCH + first_at_least(scores + chunk * STRETCH, STRETCH, top)
    cdef Entry best = Entry(scores[item], item)
    scores[item] = -INFINITY
    find_maxima(scores, maxima, chunk, chunk + 1)
    return best


@cython.final
cdef class Caps:
    """Each item's groups, each group's items, and how many of those a list may hold."""

    cdef const int64_t[::1] item_starts, group_starts
    cdef const int32_t[::1] groups, members, most

    def __init__(self, const int64_t[::1] item_starts, const int32_t[::1] groups,
                 const int64_t[::1] group_starts, const int32_t[::1] members,
                 const int32_t[::1] most):
        self.item_starts, self.groups, self.most = item_starts, groups, most
        self.group_starts, self.members = group_starts, members

    def best(self, const float[:, ::1] rows, const int64_t[::1] starts, const int32_t[::1] hidden,
             const int32_t[::1] hidden_rows, Entry[:, ::1] lists, const int64_t[::1] had_starts=None,
             const int32_t[::1] had=None, Py_ssize_t most_had=0):
        """Fill each user's list from their row of scores. The item is -1 past a list's end.

        If each user's row of `had` items is given, their list holds at most `most_had` of those.
        """
        cdef Repeats repeats = Repeats(NULL, 0, most_had)
        cdef Py_ssize_t n, at, items = rows.shape[1], chunks = (items + STRETCH - 1) // STRETCH
        cdef float[::1] scores = np.empty(chunks * (STRETCH + LANES), np.float32)
        cdef int32_t[::1] met = np.zeros(self.most.shape[0] + 1, np.int32)
        cdef int32_t[::1] touched = np.empty(self.most.shape[0] + 1, np.int32)
        with nogil:
            for at in range(items, chunks * STRETCH):
                scores[at] = -INFINITY
            for n in range(rows.shape[0]):
                memcpy(&scores[0], &rows[n, 0], items * sizeof(float))
                for at in range(starts[hidden_rows[n]], starts[hidden_rows[n] + 1]):
                    scores[hidden[at]] = -INFINITY
                if had is not None:
                    repeats.count = had_starts[n + 1] - had_starts[n]
                    repeats.items = &had[had_starts[n]] if repeats.count else NULL
                self.fill(&scores[0], chunks, &met[0], &touched[0], &lists[n, 0], lists.shape[1],
                          repeats)

    cdef void fill(self, float* scores, Py_ssize_t chunks, int32_t* met, int32_t* touched,
                   Entry* entries, Py_ssize_t k, Repeats repeats) noexcept nogil:
        """`met` counts each group's listed items, and then its refused ones. It is left at zero."""
        cdef float* maxima = scores + chunks * STRETCH
        cdef Py_ssize_t at, group, full, listed = 0, count = 0
        cdef Entry best
        find_maxima(scores, maxima, 0, chunks)
        while listed < k:
            if repeats.count and not repeats.left:
                for at in range(repeats.count):
                    scores[repeats.items[at]] = -INFINITY
                repeats.count = 0
                find_maxima(scores, maxima, 0, chunks)
            best, full = draw_best(scores, maxima, chunks), -1
            if not best.score > -INFINITY:
                break
            for at in range(self.item_starts[best.item], self.item_starts[best.item + 1]):
                if met[self.groups[at]] >= self.most[self.groups[at]]:
                    full = self.groups[at]
            if full >= 0:
                met[full] += 1
                if self.strike_out(full, met[full] - self.most[full], scores):
                    find_maxima(scores, maxima, 0, chunks)
                continue
            entries[listed] = best
            listed += 1
            for at in range(repeats.count):
                repeats.left -= repeats.items[at] == best.item
            for at in range(self.item_starts[best.item], self.item_starts[best.item + 1]):
                group = touched[count] = self.groups[at]
                count += met[group] == 0
                met[group] += 1
        for at in range(listed, k):
            entries[at] = Entry(-INFINITY, -1)
        for at in range(count):
            met[touched[at]] = 0

    cdef inline bint strike_out(self, Py_ssize_t group, Py_ssize_t refused,
                                float* scores) noexcept nogil:
        """Take out a full group at once, if refusing its items in turn has cost as much."""
        cdef Py_ssize_t at, first = self.group_starts[group], end = self.group_starts[group + 1]
        if refused < 8 + (end - first) // 128:
            return False
        for at in range(first, end):
            scores[self.members[at]] = -INFINITY
        return True
