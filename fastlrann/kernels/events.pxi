# Group the events of a log by pair or by user.

cdef enum:
    EVENTS_AHEAD = 32  # events between the request for a scattered entry and its use

ctypedef fused moment:
    int64_t
    double


def number_pairs(const int32_t[::1] users, const int32_t[::1] items, shape):
    """Return the number of each event's pair, by first appearance, and how many pairs there are."""
    cdef Py_ssize_t n, user, start = 0, size = users.shape[0], last = size - 1
    cdef int32_t item, place, count = 0
    numbers = np.empty(size, np.int32)
    cdef int32_t[::1] pair = numbers
    cdef int32_t[::1] ends = np.zeros(shape[0] + 1, np.int32)
    cdef int32_t[::1] first_place = np.full(shape[1], -1, np.int32)
    cdef int32_t[:, ::1] by_user = np.empty((size, 2), np.int32)  # each event and its item
    with nogil:
        for n in range(size):
            ends[users[n] + 1] += 1
        for user in range(1, ends.shape[0]):
            ends[user] += ends[user - 1]
        for n in range(size):
            prefetch(&by_user[min(ends[users[min(n + EVENTS_AHEAD, last)]], last), 0])
            place = ends[users[n]]
            ends[users[n]] = place + 1
            by_user[place, 0], by_user[place, 1], pair[n] = n, items[n], n
        for user in range(ends.shape[0] - 1):
            for n in range(start, ends[user]):
                item = by_user[n, 1]
                first_place[item] = n if first_place[item] < start else first_place[item]
                by_user[n, 1] = by_user[first_place[item], 0]
            start = ends[user]
        for n in range(size):  # each event now has its pair's first event beside it
            if by_user[n, 0] != by_user[n, 1]:
                pair[by_user[n, 0]] = by_user[n, 1]
        for n in range(size):
            prefetch(&pair[pair[min(n + EVENTS_AHEAD, last)]])
            place, pair[n] = pair[n], count
            pair[n] = pair[place]
            count += place == n
    return numbers, count


def deciding_events(
    const int32_t[::1] pair, Py_ssize_t count, const moment[:] times, bint earliest
):
    """Return each pair's latest or earliest event: by time, and then by place."""
    events = np.full(count, -1, np.intp)
    cdef Py_ssize_t[::1] chosen = events
    cdef Py_ssize_t n, rival, last = pair.shape[0] - 1
    cdef bint in_order = True
    with nogil:
        for n in range(last):
            in_order &= times[n] <= times[n + 1]
        for n in range(last + 1):
            if in_order:  # as most logs are, and then no times need to be compared
                rival = last - n if earliest else n
                chosen[pair[rival]] = rival
                continue
            prefetch(&chosen[pair[min(n + EVENTS_AHEAD, last)]])
            rival = chosen[pair[n]]
            if rival < 0 or (times[n] < times[rival]) == earliest:
                chosen[pair[n]] = n
    return events


def group_totals(const int32_t[::1] groups, Py_ssize_t count, const floating[:] values):
    """Return the sum and the number of each group's values, with no copy of the input."""
    totals = np.zeros(count), np.zeros(count, np.int64)
    cdef double[::1] sums = totals[0]
    cdef int64_t[::1] sizes = totals[1]
    cdef Py_ssize_t start, n = 0, size = groups.shape[0]
    cdef double total
    with nogil:
        while n < size:  # a run of one group adds up in a register
            prefetch(&sums[groups[min(n + EVENTS_AHEAD, size - 1)]])
            prefetch(&sizes[groups[min(n + EVENTS_AHEAD, size - 1)]])
            start, total = n, sums[groups[n]]
            while n < size and groups[n] == groups[start]:
                total += values[n]
                n += 1
            sums[groups[start]] = total
            sizes[groups[start]] += n - start
    return totals


def peel(const int64_t[::1] starts, const int32_t[::1] neighbors, int64_t[::1] spare):
    """Remove each node of a graph whose `spare` links are below 0, and so on until none is left.

    A removed node takes one from `spare` for each of its neighbours, and its own ends below 0.
    """
    cdef int32_t[::1] waiting = np.empty(spare.shape[0], np.int32)
    cdef Py_ssize_t node, link, count = 0
    with nogil:
        for node in range(spare.shape[0]):
            if spare[node] < 0:
                waiting[count] = node
                count += 1
        while count:
            count -= 1
            node = waiting[count]
            for link in range(starts[node], starts[node + 1]):
                spare[neighbors[link]] -= 1
                if spare[neighbors[link]] == -1:
                    waiting[count] = neighbors[link]
                    count += 1
