# Ranks items for a batch of users while each tile of scores is in the cache. It keeps the best k, and
# counts the scores above and level with each target's. A rank is such a count, so nothing is sorted.

cdef struct Entry:
    float score
    int32_t item


cdef inline bint worse(Entry a, Entry b) noexcept nogil:
    return (a.score < b.score) | ((a.score == b.score) & (a.item > b.item))


cdef inline void replace_worst(Entry* heap, Py_ssize_t size, Entry entry) noexcept nogil:
    cdef Py_ssize_t at = 0, child = 1
    while child < size:
        child += child + 1 < size and worse(heap[child + 1], heap[child])
        if not worse(heap[child], entry):
            break
        heap[at] = heap[child]
        at, child = child, 2 * child + 1
    heap[at] = entry


cdef inline void keep_best(Entry* heap, Py_ssize_t k, const float* scores, uint32_t slabs,
                           Py_ssize_t first, const uint8_t* allowed) noexcept nogil:
    cdef Py_ssize_t at, n
    cdef uint64_t bits
    cdef float bar = heap[0].score
    while slabs:
        at, slabs = SLAB * lowest_bit(slabs), slabs & (slabs - 1)
        bits = bits_above(scores + at, SLAB, bar)
        while bits:
            n, bits = at + lowest_bit(bits), bits & (bits - 1)
            if scores[n] > bar and (not allowed or allowed[first + n]):
                replace_worst(heap, k, Entry(scores[n], first + n))
                bar = heap[0].score


cdef inline void count_around(const float* scores, Py_ssize_t size, float target,
                              int64_t* counts) noexcept nogil:
    cdef int32_t higher = 0, level = 0
    cdef Py_ssize_t at
    for at in range(size):
        higher += scores[at] > target
        level += scores[at] == target
    counts[0] += higher
    counts[1] += level


@cython.final
cdef class Ranker:
    cdef Entry[:, ::1] heaps
    cdef int64_t[:, ::1] cursors  # each row's next place in `hidden`, and its end
    cdef const int32_t[::1] hidden
    cdef const uint8_t[::1] allowed
    cdef const int64_t[::1] target_starts
    cdef const float[::1] target_scores
    cdef int64_t[:, ::1] counts
    cdef bint counting, deep

    def __init__(self, Entry[:, ::1] heaps, const int64_t[::1] starts, const int32_t[::1] hidden,
                 const int32_t[::1] rows, const uint8_t[::1] allowed=None):
        """Rank for `rows` into `heaps`, leaving out each one's sorted `hidden` items.

        A mask of the `allowed` items holds for all of them.
        """
        cdef Py_ssize_t row, n
        self.heaps, self.hidden, self.allowed = heaps, hidden, allowed
        self.cursors = np.empty((rows.shape[0], 2), np.int64)
        for row in range(rows.shape[0]):
            self.cursors[row, 0], self.cursors[row, 1] = starts[rows[row]], starts[rows[row] + 1]
            for n in range(heaps.shape[1]):
                self.heaps[row, n] = Entry(-INFINITY, -1)

    def count(self, const int64_t[::1] starts, const float[::1] scores, int64_t[:, ::1] counts,
              bint deep):
        """Also count around these targets. Unless `deep`, one below the top k gets k or more."""
        self.target_starts, self.target_scores, self.counts = starts, scores, counts
        self.counting, self.deep = True, deep

    def scan(self, Products products, const float[:, ::1] factors, const float[::1] bias,
             const int32_t[::1] users, const float[:, ::1] extra):
        """Score the packed items for `users`, add any `extra` row of each, and rank them."""
        cdef float scores[BAND * TILE]
        cdef Py_ssize_t first, top, u
        cdef Factors user = factors_of(factors, bias)
        cdef Screen screen = None
        cdef Tile tile
        memset(&tile, 0, sizeof(tile))
        tile.scores = scores
        if products.has_sketch() and not self.deep and (FAST_BYTES or users.shape[0] == 1):
            screen = Screen(products, factors, bias, users)
        with nogil:
            for first from 0 <= first < products.items by TILE:
                tile.first, tile.size = first, min(<Py_ssize_t>TILE, products.items - first)
                for top from 0 <= top < users.shape[0] by BAND:
                    tile.top, tile.band = top, min(<Py_ssize_t>BAND, users.shape[0] - top)
                    if extra is not None:
                        tile.added, tile.added_step = &extra[top, first], extra.shape[1]
                    for u in range(tile.band):
                        tile.bars[u] = self.heaps[top + u, 0].score
                    # Early on, too many items still enter the lists for a screen to pay.
                    if screen is None or first < 32 * self.heaps.shape[1] or not screen.score_tile(&tile):
                        products.score_tile(user, &users[top], tile.band, first, tile.size, scores)
                        add_extra(&tile)
                    for u in range(tile.band):
                        self.take_tile(top + u, scores + u * TILE, tile.slabs[u], tile.size, first)

    def take(self, const float[::1] scores, const int64_t[::1] starts):
        """Rank scores computed elsewhere: each row's lie between its `starts`."""
        cdef float tile[TILE]
        cdef Py_ssize_t row, first, size, length
        with nogil:
            for row in range(self.heaps.shape[0]):
                length = starts[row + 1] - starts[row]
                for first from 0 <= first < length by TILE:
                    size = min(<Py_ssize_t>TILE, length - first)
                    memcpy(tile, &scores[starts[row] + first], size * sizeof(float))
                    pad_scores(tile, size)
                    self.take_tile(row, tile, slabs_above(tile, size, self.heaps[row, 0].score), size,
                                   first)

    cdef inline bint hides(self, Py_ssize_t row, int32_t item) noexcept:
        cdef Py_ssize_t middle, low = self.cursors[row, 0], high = self.cursors[row, 1]
        if self.allowed is not None and not self.allowed[item]:
            return True
        while low < high:
            middle = (low + high) // 2
            if self.hidden[middle] < item:
                low = middle + 1
            else:
                high = middle
        return low < self.cursors[row, 1] and self.hidden[low] == item

    def offer(self, const Entry[:, ::1] entries, const int64_t[::1] starts,
              const int32_t[::1] passed_over):
        """Rank these entries alone and return True, if that is sure to give the best lists.

        They must be each user's best but for the items `passed_over`.
        """
        cdef Py_ssize_t row, n, k = self.heaps.shape[1]
        cdef Entry entry
        cdef bint full = True
        for row in range(entries.shape[0]):
            for n in range(starts[row], starts[row + 1]):
                full &= self.hides(row, passed_over[n])
            for n in range(entries.shape[1]):
                entry = entries[row, n]
                if entry.item >= 0 and worse(self.heaps[row, 0], entry):
                    if not self.hides(row, entry.item):
                        replace_worst(&self.heaps[row, 0], k, entry)
            full &= self.heaps[row, 0].item >= 0
        if not full:
            for row in range(entries.shape[0]):
                for n in range(k):
                    self.heaps[row, n] = Entry(-INFINITY, -1)
        return full

    def finish(self):
        """Sort each row's entries, best first; the item is -1 where there were too few."""
        cdef Py_ssize_t row, size
        cdef Entry worst
        with nogil:
            for row in range(self.heaps.shape[0]):
                for size in range(self.heaps.shape[1] - 1, 0, -1):
                    worst = self.heaps[row, 0]
                    replace_worst(&self.heaps[row, 0], size, self.heaps[row, size])
                    self.heaps[row, size] = worst

    cdef void take_tile(self, Py_ssize_t row, float* scores, uint32_t slabs, Py_ssize_t size,
                        Py_ssize_t first) noexcept nogil:
        cdef Entry* heap = &self.heaps[row, 0]
        cdef Py_ssize_t at = self.cursors[row, 0]
        cdef const uint8_t* allowed = NULL
        if self.allowed is not None:
            allowed = &self.allowed[0]
        while at < self.cursors[row, 1] and self.hidden[at] < first + size:
            scores[self.hidden[at] - first] = -INFINITY
            at += 1
        self.cursors[row, 0] = at
        pad_scores(scores, size)
        keep_best(heap, self.heaps.shape[1], scores, slabs, first, allowed)
        if self.counting:
            for at in range(size if allowed else 0):
                scores[at] = scores[at] if allowed[first + at] else -INFINITY
            for at in range(self.target_starts[row], self.target_starts[row + 1]):
                if self.deep or self.target_scores[at] >= heap[0].score:
                    count_around(scores, size, self.target_scores[at], &self.counts[at, 0])
                else:
                    self.counts[at, 0] = self.heaps.shape[1]
                    self.counts[at, 1] = 1


ENTRY = np.dtype([("score", np.float32), ("item", np.int32)])


def move_leading(Entry[:, ::1] lists, const float[:, ::1] moves, const uint8_t[::1] warm,
                 const int64_t[::1] history_starts):
    """Add the moves to the scores, and lift each list so that none falls below its old end.

    An item that is not warm moves by the others' mean. A user without a history keeps their list.
    """
    cdef Py_ssize_t row, n, size, counted
    cdef float usual, last, lowest
    with nogil:
        for row in range(lists.shape[0]):
            size, counted, usual, lowest = 0, 0, 0, INFINITY
            while size < lists.shape[1] and lists[row, size].item >= 0:
                counted += warm[lists[row, size].item]
                usual += warm[lists[row, size].item] * moves[row, size]
                size += 1
            if not counted or history_starts[row] == history_starts[row + 1]:
                continue
            last = lists[row, size - 1].score
            for n in range(size):
                lists[row, n].score += moves[row, n] if warm[lists[row, n].item] else usual / counted
                lowest = min(lowest, lists[row, n].score)
            for n in range(size):  # the margin is for rounding
                lists[row, n].score += last - lowest + 1e-3 + 1e-6 * fabsf(last)
