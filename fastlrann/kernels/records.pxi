# A model's records of its pairs: make room for new ones, and fade them with time.

def with_gaps(column, const int64_t[::1] gaps):
    """Return a copy of the column that has a zero at each of these rising places."""
    wider = np.empty(len(column) + gaps.shape[0], column.dtype)
    if column.strides == (0,):
        wider[:] = column[:1] if len(column) else 0
        wider[gaps] = 0
        return wider
    wider[gaps] = 0
    cdef const uint8_t[::1] source = np.ascontiguousarray(column).view(np.uint8)
    cdef uint8_t[::1] target = wider.view(np.uint8)
    cdef Py_ssize_t n, end, start = 0, size = column.itemsize, count = len(column)
    with nogil:
        for n in range(gaps.shape[0] + 1):
            end = gaps[n] - n if n < gaps.shape[0] else count
            if end > start:
                memcpy(&target[(start + n) * size], &source[start * size], (end - start) * size)
            start = end
    return wider


def fade(const double[:] times, const int32_t[:] counts, const uint8_t[:] wanted,
         const int32_t[::1] items, const float[:, ::1] sums, const double[:] now,
         const double[::1] half_lives, double[:, ::1] totals, float[:, ::1] faded):
    """Fade the `wanted` pairs to their item's `now`, into rows of `faded` or their items' `totals`.

    A pair with several `counts` starts from the next row of `sums`, and any other from 1.
    """
    cdef float ages[TILE]
    cdef float left[TILE]
    cdef int32_t owners[TILE]
    cdef int32_t rows[TILE]
    cdef Py_ssize_t at = 0, done = 0, row = 0, size, n, h, width = half_lives.shape[0]
    cdef bint per_item = totals is not None
    cdef float weight
    cdef vec exponent
    with nogil:
        while at < times.shape[0]:
            size = 0
            memset(ages, 0, sizeof(ages))
            while size < TILE and at < times.shape[0]:
                ages[size] = min(max(now[items[at]] - times[at], 0.0), 1e21)
                owners[size], rows[size] = items[at], row if counts[at] > 1 else -1
                row, size, at = row + (counts[at] > 1), size + (wanted[at] != 0), at + 1
            for h in range(width):
                for n from 0 <= n < size by LANES:
                    exponent = vmin(vmul(vload(ages + n), splat(0.6931471805599453 / half_lives[h])), splat(80))
                    exponentials(&exponent, 1, -1)
                    vstore(left + n, exponent)
                for n in range(size):
                    weight = left[n] * (sums[rows[n], h] if rows[n] >= 0 else 1)
                    if per_item:
                        totals[owners[n], h] += weight
                    else:
                        faded[done + n, h] = weight
            done += size


def kept_pairs(const int64_t[::1] starts, const int32_t[:] items, const uint8_t[:] keep):
    """Return the starts and the items of the pairs to `keep`."""
    new_starts = np.zeros(starts.shape[0], np.int64)
    kept = np.empty(np.count_nonzero(keep) + 1, np.int32)
    cdef int64_t[::1] ends = new_starts
    cdef int32_t[::1] out = kept
    cdef Py_ssize_t row, at, size = 0
    with nogil:
        for row in range(starts.shape[0] - 1):
            for at in range(starts[row], starts[row + 1]):
                out[size] = items[at]
                size += keep[at] != 0
            ends[row + 1] = size
    return new_starts, kept[:size]
