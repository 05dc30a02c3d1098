# What a blend makes of the item-to-item links that lead from a user's history to each item.

cdef struct Cell:
    float total    # of the links
    float squares  # of the positive ones, which the strongest few decide


cdef struct LinkWeights:
    float total, total_by_item, strongest, strongest_by_item
    float knee  # the root is straight for totals below its square


cdef inline float bent_root(float total, float knee) noexcept nogil:
    return copysignf(sqrtf(fabsf(total) + knee * knee) - knee, total)


cdef inline float cell_score(Cell cell, LinkWeights w, float tilt) noexcept nogil:
    """Both terms are roots, since each further link tells less than the one before."""
    return ((w.total + w.total_by_item * tilt) * bent_root(cell.total, w.knee)
            + (w.strongest + w.strongest_by_item * tilt) * sqrtf(cell.squares))


@cython.final
cdef class Links:
    """A sparse items-by-items matrix, the weights of its two terms, and each item's tilt."""

    cdef const int64_t[::1] starts
    cdef const int32_t[::1] targets
    cdef const float[::1] values, tilts
    cdef const float[:, ::1] weights  # for each term: the base, by item and by user
    cdef float knee

    def __init__(self, const int64_t[::1] starts, const int32_t[::1] targets,
                 const float[::1] values, const float[:, ::1] weights, const float[::1] tilts,
                 float knee):
        self.starts, self.targets, self.values = starts, targets, values
        self.weights, self.tilts, self.knee = weights, tilts, knee

    def add_scores(self, const int32_t[::1] users, const int64_t[::1] starts,
                   const int32_t[::1] chosen, const float[::1] strengths,
                   const float[::1] user_tilts, float[:, ::1] scratch, float[:, ::1] out):
        """Add to a row of `out` for each user, whose `chosen` items may have `strengths`.

        `scratch` holds two zeros for each item.
        """
        cdef Py_ssize_t n, first, end
        cdef const float* w = &self.weights[0, 0]
        cdef const float* own = NULL
        cdef float tilt
        with nogil:
            for n in range(users.shape[0]):
                first, end, tilt = starts[users[n]], starts[users[n] + 1], user_tilts[users[n]]
                if first < end:
                    if strengths is not None:
                        own = &strengths[first]
                    self.add_user(&chosen[first], own, end - first,
                                  LinkWeights(w[0] + w[2] * tilt, w[1], w[3] + w[5] * tilt, w[4],
                                              self.knee),
                                  <Cell*>&scratch[0, 0], &out[n, 0])

    def write_terms(self, const int64_t[::1] starts, const int32_t[::1] chosen,
                    const float[::1] strengths, const int64_t[::1] asked_starts,
                    const int32_t[::1] asked, float[:, ::1] scratch, float[:, ::1] out):
        """Write the two terms, unweighted, of each user's `asked` items into the rows of `out`."""
        cdef Py_ssize_t n, at, link, first, end
        cdef Cell* cells = <Cell*>&scratch[0, 0]
        cdef const float* own = NULL
        with nogil:
            for n in range(asked_starts.shape[0] - 1):
                first, end = starts[n], starts[n + 1] * (asked_starts[n] < asked_starts[n + 1])
                if first < end:
                    if strengths is not None:
                        own = &strengths[first]
                    self.follow(&chosen[first], own, end - first, cells)
                for at in range(asked_starts[n], asked_starts[n + 1]):
                    out[0, at] = bent_root(cells[asked[at]].total, self.knee)
                    out[1, at] = sqrtf(cells[asked[at]].squares)
                for at in range(first, end):
                    for link in range(self.starts[chosen[at]], self.starts[chosen[at] + 1]):
                        cells[self.targets[link]] = Cell(0, 0)

    cdef Py_ssize_t follow(self, const int32_t* chosen, const float* strengths, Py_ssize_t count,
                           Cell* cells) noexcept nogil:
        """Add the chosen items' links to the cells, and return how many they are."""
        cdef Py_ssize_t n, at, item, links = 0
        cdef const int64_t* starts = &self.starts[0]
        cdef float value, strength
        if not self.targets.shape[0]:
            return 0
        cdef const int32_t* targets = &self.targets[0]
        cdef const float* values = &self.values[0]
        for n in range(count):
            at, strength = starts[chosen[min(n + 2, count - 1)]], strengths[n] if strengths else 1
            prefetch_row(values + at, 2 * LINE)
            prefetch_row(<const float*>targets + at, 2 * LINE)
            links += starts[chosen[n] + 1] - starts[chosen[n]]
            for at in range(starts[chosen[n]], starts[chosen[n] + 1]):
                value, item = strength * values[at], targets[at]
                cells[item].total += value
                cells[item].squares += value * (value + fabsf(value))
        return links

    cdef void add_user(self, const int32_t* chosen, const float* strengths, Py_ssize_t count,
                       LinkWeights weights, Cell* cells, float* scores) noexcept nogil:
        cdef Py_ssize_t n, at, item, items = self.tilts.shape[0]
        cdef Py_ssize_t links = self.follow(chosen, strengths, count, cells)
        if not links:
            return
        cdef const int64_t* starts = &self.starts[0]
        cdef const int32_t* targets = &self.targets[0]
        cdef const float* tilts = &self.tilts[0]
        if 8 * links > items:
            for item in range(items):
                scores[item] += cell_score(cells[item], weights, tilts[item])
            memset(cells, 0, items * sizeof(Cell))
            return
        for n in range(count):  # few items were reached, so follow the links again
            for at in range(starts[chosen[n]], starts[chosen[n] + 1]):
                item = targets[at]
                scores[item] += cell_score(cells[item], weights, tilts[item])
                cells[item] = Cell(0, 0)


def later_counts(const int64_t[::1] starts, const float[::1] ages, Py_ssize_t most):
    """Return, for each pair, how many of its user's pairs are younger, and at most `most`."""
    counts = np.empty(ages.shape[0], np.float32)
    cdef float[::1] out = counts
    cdef Entry[::1] heap = np.empty(most, ENTRY)
    cdef Py_ssize_t user, at, n
    with nogil:
        for user in range(starts.shape[0] - 1):
            for n in range(most):
                heap[n] = Entry(-INFINITY, -1)
            for at in range(starts[user], starts[user + 1]):
                if -ages[at] > heap[0].score:
                    replace_worst(&heap[0], most, Entry(-ages[at], 0))
            for at in range(starts[user], starts[user + 1]):
                out[at] = most
                if -ages[at] >= heap[0].score:
                    out[at] = 0
                    for n in range(most):
                        out[at] += heap[n].score > -ages[at]
    return counts
