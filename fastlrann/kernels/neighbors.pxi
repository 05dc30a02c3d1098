# Sparse item-to-item weights. Items are numbered from the most popular down, and G is the matrix
# of their co-occurrences, of which only one row exists at a time.

cdef struct Lists:
    const int64_t* starts
    const int32_t* entries


cdef inline bint factorize(float* a, Py_ssize_t size, Py_ssize_t stride) noexcept nogil:
    """Turn the upper triangle of `a` into its Cholesky factor, and solve column `size` with it."""
    cdef Py_ssize_t row, above, at, first, end = size + 1
    cdef vec s0, s1, factor
    cdef float pivot
    cdef float* own
    cdef float* other
    for row in range(size):
        own, first = a + row * stride, row // LANES * LANES
        for at from first <= at < end by PANEL:
            s0, s1, other = vload(own + at), vload(own + at + LANES), a
            for above in range(row):
                factor = splat(-other[row])
                s0 = mul_add(factor, vload(other + at), s0)
                s1 = mul_add(factor, vload(other + at + LANES), s1)
                other += stride
            vstore(own + at, s0)
            vstore(own + at + LANES, s1)
        if not own[row] > 0:
            return False
        pivot = 1 / sqrtf(own[row])
        for at in range(first, end):
            own[at] = own[at] * pivot if at >= row else 0
    return True


@cython.final
cdef class Cooccurrences:
    """Users' items and items' users. Each method may run on several threads at once."""

    cdef Lists items_of, users_of
    cdef const float[::1] weights, scales, work  # of users; of items; the additions in a row
    cdef object arrays

    def __init__(self, const int64_t[::1] user_starts, const int32_t[::1] items,
                 const int64_t[::1] item_starts, const int32_t[::1] users,
                 const float[::1] user_weights, const float[::1] item_scales,
                 const float[::1] work):
        self.arrays = user_starts, items, item_starts, users
        self.items_of = Lists(&user_starts[0], &items[0])
        self.users_of = Lists(&item_starts[0], &users[0])
        self.weights, self.scales, self.work = user_weights, item_scales, work

    cdef inline Py_ssize_t add_row(
        self, int32_t item, int32_t end, float* row, int32_t* touched, bint listing
    ) noexcept nogil:
        """Add G[item, :end] to `row`. With `listing`, also list the entries that were 0."""
        cdef Py_ssize_t link, at, stop, n, count = 0, last = self.users_of.starts[item + 1] - 1
        cdef const int64_t* starts = self.items_of.starts
        cdef const int32_t* items = self.items_of.entries
        cdef const int32_t* users = self.users_of.entries
        cdef float weight
        for link in range(self.users_of.starts[item], last + 1):
            prefetch(starts + users[min(link + 8, last)])
            prefetch(&self.weights[users[min(link + 8, last)]])
            at = starts[users[min(link + 2, last)]]
            for n in range(6):
                prefetch(items + at + LINE * n)
            weight, at, stop = self.weights[users[link]], starts[users[link]], starts[users[link] + 1]
            while not listing and at + 8 <= stop and items[at + 7] < end:
                prefetch(items + at + 6 * LINE)
                for n in range(8):
                    row[items[at + n]] += weight
                at += 8
            while at < stop and items[at] < end:
                if listing:
                    touched[count] = items[at]
                    count += row[items[at]] == 0
                row[items[at]] += weight
                at += 1
        return count

    cdef inline Py_ssize_t fill_row(
        self, int32_t item, int32_t end, float* row, int32_t* touched
    ) noexcept nogil:
        """Write G[item, :end]. Returns how many entries are listed, or -1 if a sweep is cheaper."""
        if 40 * self.work[item] < self.scales.shape[0]:
            return self.add_row(item, end, row, touched, True)
        self.add_row(item, end, row, touched, False)
        return -1

    cdef inline void offer(self, Entry* heap, Py_ssize_t k, const float* row,
                           int32_t item) noexcept nogil:
        cdef Entry entry = Entry(row[item] * self.scales[item], item)
        if worse(heap[0], entry):
            replace_worst(heap, k, entry)

    cdef void sweep(self, Entry* heap, Py_ssize_t k, const float* row) noexcept nogil:
        """Offer every entry that could win. Scales rise, so a tile's last one bounds the rest."""
        cdef Py_ssize_t first, at, end, size = self.scales.shape[0]
        cdef uint32_t bits
        cdef float bar
        # Rare items have the highest scales, so starting with them raises the bar soonest.
        first = (size + TILE - 1) // TILE * TILE
        while first:
            first -= TILE
            end = min(first + TILE, size)
            bar = 0.99999 * heap[0].score / self.scales[end - 1]
            for at from first <= at < end by PANEL:
                bits = bits_above(row + at, PANEL, bar)
                while bits:
                    self.offer(heap, k, row, at + lowest_bit(bits))
                    bits &= bits - 1

    def nearest(self, const int32_t[::1] items, int32_t[:, ::1] neighbors, float[:, ::1] shared,
                float[::1] row, int32_t[::1] touched):
        """List each item's nearest in rising order, and its entries of G for them.

        A short list ends in -1. `row` holds zeros, and it and `touched` are a panel longer than
        the items.
        """
        cdef Py_ssize_t n, at, count, found, k = neighbors.shape[1], size = self.scales.shape[0]
        cdef Entry[::1] heap = np.empty(k, ENTRY)
        cdef uint32_t[::1] kept = np.empty(k, np.uint32)  # in which -1 is the largest
        cdef int32_t item
        with nogil:
            for n in range(neighbors.shape[0]):
                item = items[n]
                count = self.fill_row(item, size, &row[0], &touched[0])
                row[item] = 0
                for at in range(k):
                    heap[at] = Entry(0, -1)
                if count < 0:
                    self.sweep(&heap[0], k, &row[0])
                for at in range(count):
                    self.offer(&heap[0], k, &row[0], touched[at])
                for at in range(k):
                    kept[at], neighbors[n, at], shared[n, at] = heap[at].item, -1, 0
                for at in range(k):
                    if heap[at].item >= 0:
                        found = count_below(&kept[0], k, kept[at])
                        neighbors[n, found], shared[n, found] = kept[at], row[kept[at]]
                clear_row(&row[0], size, &touched[0], count)

    def gather(self, int32_t first, int32_t end, const int64_t[::1] starts,
               const int32_t[::1] places, const int32_t[:, ::1] neighbors, float[:, ::1] triangles,
               float[::1] row, int32_t[::1] touched):
        """Write row a of G into each regression that has a as a neighbour, for a in this range.

        `places` holds a's flat positions in `neighbors`. A regression's triangle is packed by rows.
        """
        cdef Py_ssize_t link, target, rank, at, count, k = neighbors.shape[1]
        cdef const int32_t* others
        cdef float* out
        cdef int32_t item
        with nogil:
            for item in range(first, end):
                if starts[item] == starts[item + 1]:
                    continue
                count = self.fill_row(item, item + 1, &row[0], &touched[0])
                for link in range(starts[item], starts[item + 1]):
                    target, rank = divmod_place(places[min(link + 2, starts[item + 1] - 1)], k)
                    for at from 0 <= at <= rank by LINE:
                        prefetch(&neighbors[target, at])
                        prefetch(&triangles[target, rank * (rank + 1) // 2 + at])
                    target, rank = divmod_place(places[link], k)
                    others, out = &neighbors[target, 0], &triangles[target, rank * (rank + 1) // 2]
                    for at in range(rank + 1):
                        out[at] = row[others[at]]
                clear_row(&row[0], item + 1, &touched[0], count)


cdef inline (Py_ssize_t, Py_ssize_t) divmod_place(uint32_t place, uint32_t k) noexcept nogil:
    return place // k, place % k


cdef inline void clear_row(float* row, Py_ssize_t size, const int32_t* touched,
                           Py_ssize_t count) noexcept nogil:
    cdef Py_ssize_t at
    if count < 0:
        memset(row, 0, size * sizeof(float))
    for at in range(count):
        row[touched[at]] = 0


cdef inline uint32_t count_below(const uint32_t* values, Py_ssize_t size,
                                 uint32_t bar) noexcept nogil:
    cdef uint32_t count = 0
    cdef Py_ssize_t n
    for n in range(size):
        count += values[n] < bar
    return count


def regress(const int32_t[:, ::1] neighbors, const float[:, ::1] triangles, float[:, ::1] shared,
            float l2):
    """Turn `shared` into each item's ridge weights on its neighbours."""
    cdef Py_ssize_t n, row, at, size, k = neighbors.shape[1], stride = (k + 2 * PANEL) // LINE * LINE
    cdef float[:, ::1] a = aligned_zeros((k, stride))
    cdef const float* packed
    cdef float* weights
    cdef float ridge, value
    with nogil:
        for n in range(neighbors.shape[0]):
            size, ridge, weights = 0, l2, &shared[n, 0]
            while size < k and neighbors[n, size] >= 0:
                size += 1
            while True:
                packed = &triangles[n, 0]
                for row in range(size):
                    memset(&a[row, 0], 0, stride * sizeof(float))
                    for at in range(row + 1):
                        a[at, row] = packed[at]
                    packed += row + 1
                    a[row, row] += ridge
                    a[row, size] = weights[row]
                if factorize(&a[0, 0], size, stride):
                    break
                ridge = max(4 * ridge, 1e-4)  # rounding has swallowed a ridge this small
            for row in range(size - 1, -1, -1):
                value = a[row, size] - dot_from(&a[row, 0], weights, row + 1, size)
                weights[row] = value / a[row, row]


def sum_rows(const int32_t[::1] users, const int64_t[::1] starts, const int32_t[::1] chosen,
             const float[::1] weights, const int64_t[::1] row_starts, const int32_t[::1] columns,
             const float[::1] values, const float[::1] bias):
    """Return, for each user, `bias` plus the rows of a sparse matrix that the user has chosen."""
    sums = np.empty((users.shape[0], bias.shape[0]), np.float32)
    cdef float[:, ::1] out = sums
    cdef Py_ssize_t n, link, at, last
    cdef float* scores
    cdef float weight
    with nogil:
        for n in range(users.shape[0]):
            scores, last = &out[n, 0], starts[users[n] + 1] - 1
            memcpy(scores, &bias[0], bias.shape[0] * sizeof(float))
            for link in range(starts[users[n]], last + 1):
                weight = 1 if weights is None else weights[link]
                for at in range(row_starts[chosen[link]], row_starts[chosen[link] + 1]):
                    scores[columns[at]] += weight * values[at]
    return sums
