# Dense Adam (0.9, 0.999, 1e-8) that visits a row only when it is read.
#
# A row outside the batch coasts on its momentum. Step s moves it by w_s m / (sqrt(v) + e_s), with
# m and v as its last gradient left them and w_s, e_s the same for all rows. A span sums those
# steps by expanding around the weighted mean of e_s to second order. In the first steps e_s drifts
# fast, so every row is brought up to date before e_s has changed by about 6%. That keeps the
# remainder near float32 rounding. A span of one step is plain Adam; with L2 or float64 no span is
# longer.

cdef enum:
    LONGEST_SPAN = 400  # no power of two, or the terms of a span would compete for one cache set
    COASTING = 160  # steps after which a momentum has decayed below float32 rounding
    STEADY = 256    # the step from which e_s drifts little while a row coasts
    AT_REST = -1    # in `since`: the row has no moments yet, so no step moves it
    PIECE = 256     # rows caught up together
    EARLY = 8       # how many rows early their state is prefetched

cdef enum:  # the terms of a span
    MOVE, MEAN, VARIANCE  # sum of w_s; mean and variance of e_s
    KEEP1, KEEP2          # how far the moments decay after the first step
    FIRST, SECOND         # running sums of w_s e_s and w_s e_s**2
    GROWTH                # 1 / sqrt(KEEP2)
    TERMS

cdef extern from *:
    const double BETA1 "0.9"
    const double BETA2 "0.999"
    const double EPSILON "1e-8"


cdef inline void adam_move(floating* values, floating* state, Py_ssize_t width,
                           const floating* span, floating l2) noexcept nogil:
    """`state` holds the waiting gradient and the two moments, `width` values each."""
    cdef floating move = span[MOVE * LONGEST_SPAN], mean = span[MEAN * LONGEST_SPAN]
    cdef floating variance = span[VARIANCE * LONGEST_SPAN]
    cdef floating keep1 = span[KEEP1 * LONGEST_SPAN], keep2 = span[KEEP2 * LONGEST_SPAN]
    cdef floating beta1 = BETA1, beta2 = BETA2, new1 = 1 - BETA1, new2 = 1 - BETA2, one = 1
    cdef floating gradient, m, v, inverse
    cdef Py_ssize_t k
    for k in range(width):
        gradient = state[k] + l2 * values[k]
        m = beta1 * state[width + k] + new1 * gradient
        v = beta2 * state[2 * width + k] + new2 * gradient * gradient
        if floating is float:
            inverse = one / (sqrtf(v) + mean)
        else:
            inverse = one / (sqrt(v) + mean)
        values[k] -= move * m * inverse * (one + variance * inverse * inverse)
        state[k] = 0
        state[width + k] = m * keep1
        state[2 * width + k] = v * keep2


cdef struct Stale:
    int32_t[PIECE] rows
    int32_t[PIECE] since
    Py_ssize_t count


cdef inline void move_rows(floating* values, floating* state, Py_ssize_t width, Stale* stale,
                           const floating* spans, floating l2) noexcept nogil:
    cdef Py_ssize_t n, at, count = stale.count
    for n in range(count):
        if width >= LINE and n + EARLY < count:
            at = stale.rows[n + EARLY] * width
            prefetch_row(<float*>(values + at), width)
            prefetch_row(<float*>(state + 3 * at), 3 * width)
        at = stale.rows[n] * width
        adam_move(values + at, state + 3 * at, width, spans + stale.since[n], l2)


@cython.final
cdef class Adam:
    """Optimises the rows of one table in place, and with them a float32 bias for each."""

    cdef object arrays
    cdef void* rows
    cdef void* state
    cdef float* bias
    cdef float* bias_state
    cdef int32_t[::1] since  # each row's first step not yet applied, counted from the last settle
    cdef double spans[TERMS][LONGEST_SPAN]
    cdef float rounded[KEEP2 + 1][LONGEST_SPAN]
    cdef Py_ssize_t width
    cdef int32_t now
    cdef int64_t steps
    cdef bint wide
    cdef double l2
    cdef public double lr

    def __init__(self, rows, float[::1] bias, double lr, double l2):
        state = aligned_zeros((len(rows), 3, rows.shape[1]), rows.dtype)
        bias_state = aligned_zeros((0 if bias is None else len(rows), 3))
        self.arrays = rows, bias, state, bias_state
        self.rows = <void*><size_t>rows.ctypes.data
        self.state = <void*><size_t>state.ctypes.data
        self.bias = NULL if bias is None else &bias[0]
        self.bias_state = <float*><size_t>bias_state.ctypes.data
        self.since = np.full(len(rows), 0 if l2 else AT_REST, np.int32)
        self.width, self.wide, self.lr, self.l2 = rows.shape[1], rows.itemsize == 8, lr, l2

    def refresh(self, const int32_t[::1] rows):
        """Bring these rows up to date. Call it before reading them."""
        cdef unsigned mode = flush_denormals()
        if rows.shape[0]:
            self.catch_up(&rows[0], rows.shape[0])
        restore_denormals(mode)

    def step(self, const int32_t[::1] rows, const floating[:, ::1] gradients):
        """Take one step of the whole table, given the gradients of some refreshed rows."""
        cdef unsigned mode = flush_denormals()
        cdef Py_ssize_t at, k
        cdef floating* waiting
        for at in range(rows.shape[0]):
            self.since[rows[at]] = self.now
            waiting = <floating*>self.state + 3 * self.width * rows[at]
            for k in range(self.width):
                waiting[k] += gradients[at, k]
        self.tick()
        restore_denormals(mode)

    def settle(self):
        """Bring every row up to date."""
        cdef unsigned mode = flush_denormals()
        self.catch_up_all()
        restore_denormals(mode)

    cdef void catch_up(self, const int32_t* rows, Py_ssize_t count) noexcept nogil:
        """List the stale rows first and without a branch, which would often be mispredicted."""
        cdef Stale stale
        cdef int32_t* since = &self.since[0]
        cdef int32_t row, start, now = self.now
        cdef Py_ssize_t first, n, size, found
        for first from 0 <= first < count by PIECE:
            size, found = min(<Py_ssize_t>PIECE, count - first), 0
            for n in range(size):
                row = rows[first + n]
                stale.since[n], since[row] = since[row], now
            for n in range(size):
                start = stale.since[n]
                stale.rows[found], stale.since[found] = rows[first + n], start
                found += <uint32_t>start < <uint32_t>now
            stale.count = found
            self.move(&stale)

    cdef void catch_up_all(self) noexcept nogil:
        cdef Stale stale
        cdef int32_t start
        cdef Py_ssize_t first, row, found, count = self.since.shape[0]
        for first from 0 <= first < count by PIECE:
            found = 0
            for row in range(first, min(first + PIECE, count)):
                start = self.since[row]
                self.since[row] = min(start, 0)
                stale.rows[found], stale.since[found] = row, start
                found += <uint32_t>start < <uint32_t>self.now
            stale.count = found
            self.move(&stale)
        self.now = 0

    cdef void move(self, Stale* stale) noexcept nogil:
        cdef float* rows = <float*>self.rows
        cdef float* state = <float*>self.state
        cdef const float* spans = self.rounded[0]
        cdef float l2 = self.l2
        if self.wide:
            move_rows(<double*>rows, <double*>state, self.width, stale, &self.spans[0][0], self.l2)
        elif self.width == 16:  # a short row's loop needs its width built in
            move_rows(rows, state, 16, stale, spans, l2)
        elif self.width == 32:
            move_rows(rows, state, 32, stale, spans, l2)
        else:
            move_rows(rows, state, self.width, stale, spans, l2)
        if self.bias:
            move_rows(self.bias, self.bias_state, 1, stale, spans, l2)

    cdef void tick(self) noexcept nogil:
        """Close a step: lengthen every open span by it."""
        self.steps += 1
        cdef double correction = sqrt(1 - pow(BETA2, <double>self.steps))
        cdef double rate = self.lr * correction / (1 - pow(BETA1, <double>self.steps))
        cdef double w, e, growth = 1 / sqrt(BETA2)
        cdef double[LONGEST_SPAN]* spans = self.spans
        cdef Py_ssize_t s, term, now = self.now + 1, coasting = max(0, now - COASTING)
        s = now - 1
        spans[MOVE][s] = spans[FIRST][s] = spans[SECOND][s] = 0
        spans[KEEP1][s], spans[KEEP2][s], spans[GROWTH][s] = 1 / BETA1, 1 / BETA2, 1 / growth
        for s in range(now):
            spans[KEEP1][s] *= BETA1
            spans[KEEP2][s] *= BETA2
            self.rounded[KEEP1][s], self.rounded[KEEP2][s] = spans[KEEP1][s], spans[KEEP2][s]
        for s in range(coasting, now):
            spans[GROWTH][s] *= growth
            w, e = rate * spans[KEEP1][s] * spans[GROWTH][s], EPSILON * correction * spans[GROWTH][s]
            spans[MOVE][s] += w
            spans[FIRST][s] += w * e
            spans[SECOND][s] += w * e * e
            spans[MEAN][s] = spans[FIRST][s] / spans[MOVE][s]
            spans[VARIANCE][s] = spans[SECOND][s] / spans[MOVE][s] - spans[MEAN][s] * spans[MEAN][s]
            for term in range(KEEP1):
                self.rounded[term][s] = spans[term][s]
        self.now = now
        if self.l2 or self.wide or now >= (self.steps // 8 if self.steps < STEADY else LONGEST_SPAN):
            self.catch_up_all()
