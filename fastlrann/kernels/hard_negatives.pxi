# Hard negatives. CHUNK neighbouring samples share their candidates, so scoring them is a small
# matrix product with one sample in each lane. Adding Gumbel noise before taking the highest score
# draws the negative from a softmax over the candidates.

cdef enum:
    CHUNK = 16
    NOISE = 4096  # places in a table of noise at which a chunk may start reading


cdef inline void score_four(const float* columns, const float** rows, const float* bias,
                            Py_ssize_t width, const float* noise, float* scores) noexcept nogil:
    """Score four candidates for LANES users, whose factors are transposed in `columns`."""
    cdef vec even[4]
    cdef vec odd[4]
    cdef vec first, second
    cdef Py_ssize_t c, k
    for c in range(4):
        even[c], odd[c] = splat(bias[c]), vload(noise + c * CHUNK)
    for k in range(0, width, 2):
        first, second = vload(columns + k * LANES), vload(columns + (k + 1) * LANES)
        for c in range(4):
            even[c] = mul_add(first, splat(rows[c][k]), even[c])
            odd[c] = mul_add(second, splat(rows[c][k + 1]), odd[c])
    for c in range(4):
        vstore(scores + c * CHUNK, vadd(even[c], odd[c]))


cdef inline void highest(const float* scores, Py_ssize_t count, float* winners) noexcept nogil:
    """For each of CHUNK samples, its best candidate's number; -1 if all are struck out."""
    cdef vec best, winner, score
    cdef Py_ssize_t part, c
    for part in range(CHUNK // LANES):
        best, winner = splat(-INFINITY), splat(-1)
        for c in range(count):
            score = vload(scores + c * CHUNK + part * LANES)
            winner = if_greater(score, best, splat(c), winner)
            best = vmax(score, best)
        vstore(winners + part * LANES, winner)


cdef void pick_hardest(Known* known, const int32_t* users, Py_ssize_t size,
                       const int32_t* candidates, float* scores, Py_ssize_t count,
                       int32_t* others) noexcept nogil:
    """Replace each sample's negative by its best candidate that is no known pair."""
    cdef float winners[CHUNK]
    cdef int32_t waiting[CHUNK]
    cdef Py_ssize_t s, at, c, left
    for s in range(size):
        waiting[s] = s
    while size:
        highest(scores, count, winners)
        left = 0
        for at in range(size):
            s = waiting[at]
            c = <Py_ssize_t>winners[s]
            if c < 0:
                continue
            if is_known(known, users[s], candidates[c]):
                scores[c * CHUNK + s] = -INFINITY
                waiting[left] = s
                left += 1
            else:
                others[s] = candidates[c]
        size = left
