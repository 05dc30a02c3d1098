# Pairs as compressed rows. They are made by a radix sort of their keys, where the bits that are the
# same in all keys cost nothing.

cdef enum:
    DIGIT = 11  # the most bits in one pass: more would scatter over too many cache lines


cdef void spread(const uint64_t* keys, uint64_t* target, Py_ssize_t size, int shift,
                 int bits) noexcept nogil:
    """Sort by one digit, and keep the order of equals."""
    cdef Py_ssize_t n, place = 0
    cdef Py_ssize_t places[1 << DIGIT]
    cdef uint64_t digit, mask = (1 << bits) - 1
    memset(places, 0, sizeof(Py_ssize_t) << bits)
    for n in range(size):
        places[keys[n] >> shift & mask] += 1
    for n in range(1 << bits):
        places[n], place = place, place + places[n]
    for n in range(size):
        digit = keys[n] >> shift & mask
        target[places[digit]] = keys[n]
        places[digit] += 1


def sorted_keys(keys, int lowest=0):
    """Return the keys, sorted by their bits from the `lowest` up. It may overwrite `keys`."""
    cdef const uint64_t[::1] given = keys.view(np.uint64)
    cdef Py_ssize_t n, size = given.shape[0]
    cdef uint64_t varying = 0, falls = 0
    cdef int end, bits, shift = lowest
    cdef uint64_t[::1] source, target
    with nogil:
        for n in range(1, size):
            varying |= given[n] ^ given[0]
            falls |= (given[n] >> lowest) - (given[n - 1] >> lowest)
    if not falls >> 63:
        return keys
    spare = np.empty_like(keys)
    while varying >> shift:
        while not varying >> shift & 1:
            shift += 1
        end = shift
        while varying >> end & 0xFF:  # a run of varying bits, which is cut into even digits
            end += 1
        bits = (end - shift - 1) // ((end - shift - 1) // DIGIT + 1) + 1
        source, target = keys.view(np.uint64), spare.view(np.uint64)
        with nogil:
            spread(&source[0], &target[0], size, shift, bits)
        keys, spare, shift = spare, keys, min(shift + bits, 63)
    return keys


def compress_keys(const int64_t[::1] keys, Py_ssize_t first_user, int64_t[::1] counts):
    """Return the items of sorted keys without repeats, and write how many each user has over zeros."""
    items = np.empty(keys.shape[0], np.int32)
    cdef int32_t[::1] out = items
    cdef Py_ssize_t n, user, size = 0
    cdef int64_t last = -1
    with nogil:
        for n in range(keys.shape[0]):
            out[size] = <int32_t>keys[n]
            size += keys[n] != last
            counts[(keys[n] >> 32) - first_user], last = size, keys[n]
        last = 0
        for user in range(counts.shape[0]):  # each holds the end of its row so far, or 0 for none
            if counts[user]:
                counts[user], last = counts[user] - last, counts[user]
    return items[:size]


def count_items(const int32_t[:] items, Py_ssize_t width):
    """As `np.bincount`, which would first copy the items to 64 bits."""
    counts = np.zeros(width, np.int64)
    cdef int64_t[::1] out = counts
    cdef Py_ssize_t n
    with nogil:
        for n in range(items.shape[0]):
            out[items[n]] += 1
    return counts


def find_pairs(const int64_t[::1] starts, const int32_t[:] entries, const int32_t[:] users,
               const int32_t[:] items, bint inserting):
    """Return each pair's place in compressed rows, by a binary search of its own row.

    For one that is not there, it is -1, or if `inserting` the place of the pair that would follow.
    """
    places = np.full(users.shape[0], -1, np.int64)
    cdef int64_t[::1] out = places
    cdef Py_ssize_t n, at, size, half
    with nogil:
        for n in range(users.shape[0]):
            if not 0 <= users[n] < starts.shape[0] - 1:
                continue
            at, size = starts[users[n]], starts[users[n] + 1] - starts[users[n]]
            while size > 1:
                half = size // 2
                at += half if entries[at + half] <= items[n] else 0
                size -= half
            if size and entries[at] == items[n]:
                out[n] = at
            elif inserting:
                out[n] = at + (size > 0 and entries[at] < items[n])
    return places
