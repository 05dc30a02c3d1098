# Rows of items in the order in which they were chosen.

cdef int compare_steps(const void* a, const void* b) noexcept nogil:
    return ((<int64_t*>a)[0] > (<int64_t*>b)[0]) - ((<int64_t*>a)[0] < (<int64_t*>b)[0])


def distinct_steps(const int64_t[::1] starts, const int32_t[::1] items, const float[::1] decays):
    """Return each row's distinct items, sorted, with how many others came after each one's last.

    The fourth array has a row for each decay. It sums decay ** (steps from the end) for each item.
    """
    cdef Py_ssize_t row, at, d, back, end, found = 0, size = items.shape[0]
    arrays = (np.zeros(starts.shape[0], np.int64), np.empty(size, np.int32),
              np.empty(size, np.float32), np.zeros((decays.shape[0], size), np.float32))
    cdef int64_t[::1] new_starts = arrays[0], keys = np.empty(2 * size + 1, np.int64)
    cdef int32_t[::1] distinct = arrays[1]
    cdef float[::1] later = arrays[2]
    cdef float[:, ::1] sums = arrays[3]
    cdef int64_t* latest = &keys[size]  # by steps from the end: the entry that ends there, or -1
    with nogil:
        for row in range(starts.shape[0] - 1):
            end = starts[row + 1] - starts[row]
            for back in range(end):
                keys[back] = <int64_t>items[starts[row + 1] - 1 - back] << 32 | back
            qsort(&keys[0], end, sizeof(int64_t), compare_steps)
            for at in range(end):
                back = keys[at] & 0xFFFFFFFFLL
                latest[back] = -1
                if not at or keys[at] >> 32 != keys[at - 1] >> 32:
                    distinct[found], latest[back] = keys[at] >> 32, found
                    found += 1
                for d in range(decays.shape[0]):
                    sums[d, found - 1] += pow(decays[d], back)
            new_starts[row + 1], at = found, 0
            for back in range(end):
                if latest[back] >= 0:
                    later[latest[back]] = at
                    at += 1
    return arrays[0], arrays[1][:found], arrays[2][:found], arrays[3][:, :found]


def nearby_items(const int64_t[::1] starts, const int32_t[::1] items, const int32_t[::1] owners,
                 const float[::1] weights, const int64_t[::1] place_starts,
                 const int64_t[::1] places, const float[::1] ahead, const float[::1] behind,
                 const float[::1] scales, Entry[:, ::1] best):
    """Fill `best` with the other items that stand near each source's `places` in the rows.

    Two events that are n + 1 steps apart count `ahead[n]` or `behind[n]`, times the later one's
    weight. An item's score is its count times its scale. An unfilled entry has the item -1.
    """
    cdef float[::1] counts = np.zeros(scales.shape[0], np.float32)
    cdef int32_t[::1] touched = np.empty(scales.shape[0] + 1, np.int32)
    cdef Py_ssize_t source, at, place, step, found, item, own
    cdef float amount
    with nogil:
        for source in range(best.shape[0]):
            found, own = 0, -1
            for at in range(place_starts[source], place_starts[source + 1]):
                place = places[at]
                own = items[place]
                for step in range(max(-behind.shape[0], starts[owners[place]] - place),
                                  min(ahead.shape[0] + 1, starts[owners[place] + 1] - place)):
                    if step:
                        amount = (ahead[step - 1] * weights[place + step] if step > 0
                                  else behind[-step - 1] * weights[place])
                        item = touched[found] = items[place + step]
                        found += (counts[item] == 0) & (amount > 0)
                        counts[item] += amount
            for at in range(best.shape[1]):
                best[source, at] = Entry(0, -1)
            for at in range(found):
                item = touched[at]
                amount, counts[item] = counts[item] * scales[item], 0
                if item != own and amount > best[source, 0].score:
                    replace_worst(&best[source, 0], best.shape[1], Entry(amount, item))
