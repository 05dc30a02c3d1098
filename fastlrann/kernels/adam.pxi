# Dense Adam (0.9, 0.999, 1e-8) that visits a row only when it is read.
#
# A row outside the batch coasts on its momentum. Step s moves it by w_s m / (sqrt(v) + e_s), with
# m and v as its last gradient left them and w_s, e_s the same for all rows. A `Span` sums those
# steps by expanding around the weighted mean of e_s to second order. Every row is brought up to
# date before e_s has drifted by about 6%, which keeps the remainder near float32 rounding. A span
# of one step is plain Adam; with L2 or float64 no span is longer.

cdef enum:
    LONGEST_SPAN = 128

cdef double BETA1 = 0.9, BETA2 = 0.999, EPSILON = 1e-8


cdef struct Span:
    double move, mean, variance  # sum of w_s; mean and variance of e_s
    double keep1, keep2          # how far the moments decay after the first step
    double first, second         # running sums of w_s e_s and w_s e_s**2
    double growth                # 1 / sqrt(keep2)


cdef inline void adam_move(floating* values, floating* state, Py_ssize_t width, Span* span,
                           floating l2) noexcept nogil:
    """`state` holds the waiting gradient and the two moments, `width` values each."""
    cdef floating move = span.move, mean = span.mean, variance = span.variance
    cdef floating keep1 = span.keep1, keep2 = span.keep2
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


@cython.final
cdef class Adam:
    """Optimises the rows of one table in place, and with them a float32 bias for each."""

    cdef object arrays
    cdef void* rows
    cdef void* state
    cdef float* bias
    cdef float* bias_state
    cdef int32_t[::1] since  # each row's first step not yet applied, counted from the last settle
    cdef Span spans[LONGEST_SPAN]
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
        self.since = np.zeros(len(rows), np.int32)
        self.width, self.wide, self.lr, self.l2 = rows.shape[1], rows.itemsize == 8, lr, l2

    def refresh(self, const int32_t[::1] rows):
        """Bring these rows up to date. Call it before reading them."""
        cdef unsigned mode = flush_denormals()
        cdef Py_ssize_t at
        for at in range(rows.shape[0]):
            self.catch_up(rows[at])
        restore_denormals(mode)

    def step(self, const int32_t[::1] rows, const floating[:, ::1] gradients):
        """Take one step of the whole table, given the gradients of some refreshed rows."""
        cdef unsigned mode = flush_denormals()
        cdef Py_ssize_t at, k
        cdef floating* waiting
        for at in range(rows.shape[0]):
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

    cdef inline void catch_up(self, Py_ssize_t row) noexcept nogil:
        if self.since[row] == self.now:
            return
        cdef Span* span = &self.spans[self.since[row]]
        cdef Py_ssize_t at = row * self.width
        self.since[row] = self.now
        if self.wide:
            adam_move(<double*>self.rows + at, <double*>self.state + 3 * at, self.width, span,
                      self.l2)
        else:
            adam_move(<float*>self.rows + at, <float*>self.state + 3 * at, self.width, span,
                      <float>self.l2)
        if self.bias:
            adam_move(self.bias + row, self.bias_state + 3 * row, 1, span, <float>self.l2)

    cdef inline void expect(self, Py_ssize_t row) noexcept nogil:
        prefetch_row(<float*>self.state + 3 * row * self.width, 3 * self.width)

    cdef void catch_up_all(self) noexcept nogil:
        cdef Py_ssize_t row
        for row in range(self.since.shape[0]):
            self.catch_up(row)
            self.since[row] = 0
        self.now = 0

    cdef void tick(self) noexcept nogil:
        """Close a step: lengthen every open span by it."""
        self.steps += 1
        cdef double correction = sqrt(1 - pow(BETA2, <double>self.steps))
        cdef double rate = self.lr * correction / (1 - pow(BETA1, <double>self.steps))
        cdef double w, e, growth = 1 / sqrt(BETA2)
        cdef Span* span
        cdef Py_ssize_t start
        self.spans[self.now] = Span(0, 0, 0, 1 / BETA1, 1 / BETA2, 0, 0, 1 / growth)
        self.now += 1
        for start in range(self.now):
            span = &self.spans[start]
            span.keep1 *= BETA1
            span.keep2 *= BETA2
            span.growth *= growth
            w, e = rate * span.keep1 * span.growth, EPSILON * correction * span.growth
            span.move += w
            span.first += w * e
            span.second += w * e * e
            span.mean = span.first / span.move
            span.variance = span.second / span.move - span.mean * span.mean
        if self.l2 or self.wide or self.now >= min(self.steps // 8, <int64_t>LONGEST_SPAN):
            self.catch_up_all()
