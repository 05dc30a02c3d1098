# NMF by HALS, on a block of rows. Rows lie along the last axis, so each loop runs over all of them.

cdef enum:
    GATHER = 256  # a row's cells whose factors are copied together


def normal_equations(const int64_t[::1] starts, const int32_t[::1] columns, const double[::1] values,
                     const double[:, ::1] other, const int32_t[::1] rows, double[:, :, ::1] gram,
                     double[:, ::1] targets, Py_ssize_t first):
    """Over each row's observed cells, add up y y^T and a y, from place `first` of the block on."""
    cdef Py_ssize_t n, start, end, cell, k, j, p = other.shape[1], width = padded_width(p)
    cdef double[:, ::1] gathered = aligned_zeros((GATHER, width), np.float64)
    cdef double[:, ::1] sums = aligned_zeros((p + 4, width), np.float64)  # the target is last
    with nogil:
        for n in range(rows.shape[0]):
            memset(&sums[0, 0], 0, (p + 4) * width * sizeof(double))
            start = starts[rows[n]]
            while start < starts[rows[n] + 1]:
                end = min(start + GATHER, starts[rows[n] + 1])
                for cell in range(start, end):
                    memcpy(&gathered[cell - start, 0], &other[columns[cell], 0], p * sizeof(double))
                    add_times(&sums[p + 3, 0], values[cell], &other[columns[cell], 0], p)
                for k in range(0, p, 4):  # the lower triangle is all that the sweeps read
                    for j from 0 <= j < k + 4 by LANES:
                        add_outer_products(&gathered[0, k], &gathered[0, j], end - start, width,
                                           &sums[k, j])
                start = end
            for k in range(p):
                targets[k, first + n] = sums[p + 3, k]
                for j in range(k + 1):
                    gram[k, j, first + n] = sums[k, j]


cdef void add_outer_products(const double* left, const double* right, Py_ssize_t count,
                             Py_ssize_t width, double* out) noexcept nogil:
    """Four rows by LANES columns, whose sums stay in registers."""
    cdef dvec sums[8]
    cdef Py_ssize_t cell, n
    for n in range(8):
        sums[n] = dload(out + n // 2 * width + n % 2 * LANES // 2)
    for cell in range(count):
        for n in range(8):
            sums[n] = dmul_add(dsplat(left[cell * width + n // 2]),
                               dload(right + cell * width + n % 2 * LANES // 2), sums[n])
    for n in range(8):
        dstore(out + n // 2 * width + n % 2 * LANES // 2, sums[n])


cdef inline void add_times(double* target, double times, const double* source,
                           Py_ssize_t size) noexcept nogil:
    cdef Py_ssize_t n
    for n in range(size):
        target[n] += times * source[n]


@cython.final
cdef class Sweeps:
    """A block's problem: minimise x^T (gram + l2) x / 2 - targets . x in each row.

    `damping` ties x faintly to its present value, which keeps every weight above zero.
    """

    cdef const double[:, :, ::1] gram  # with one entry along the last axis if all rows share it
    cdef const double[:, ::1] targets
    cdef double[:, ::1] x
    cdef double[::1] weight, pull
    cdef double l2, damping
    cdef Py_ssize_t p, size, stride

    def __init__(self, const double[:, :, ::1] gram, const double[:, ::1] targets, double[:, ::1] x,
                 double l2, double damping):
        self.gram, self.targets, self.x, self.l2, self.damping = gram, targets, x, l2, damping
        self.p, self.size, self.stride = x.shape[0], x.shape[1], gram.shape[2] > 1
        self.weight, self.pull = np.empty((2, self.size))

    cdef inline void add_coupled(self, double* target, double times, Py_ssize_t j, Py_ssize_t k,
                                 const double* source) noexcept nogil:
        """Add times * gram[j, k] * source, row by row."""
        cdef const double* products = &self.gram[max(j, k), min(j, k), 0]
        cdef Py_ssize_t row
        if not self.stride:
            add_times(target, times * products[0], source, self.size)
            return
        for row in range(self.size):
            target[row] += times * products[row] * source[row]

    cdef void aim(self, Py_ssize_t k, double damping) noexcept nogil:
        """Write component k's objective in each row, as weight * x ** 2 / 2 - pull * x."""
        cdef Py_ssize_t j, row, size = self.size, stride = self.stride
        cdef double* weight = &self.weight[0]
        cdef double* pull = &self.pull[0]
        cdef const double* squares = &self.gram[k, k, 0]
        cdef double ridge = self.l2 + damping
        memcpy(pull, &self.targets[k, 0], size * sizeof(double))
        for j in range(self.p):
            if j != k:
                self.add_coupled(pull, -1, j, k, &self.x[j, 0])
        add_times(pull, damping, &self.x[k, 0], size)
        for row in range(size):
            weight[row] = squares[row * stride] + ridge

    def free_steps(self, const int64_t[::1] components, double low, double high):
        """Update these `components` in turn."""
        cdef Py_ssize_t n, row, size = self.size
        cdef const double* weight = &self.weight[0]
        cdef const double* pull = &self.pull[0]
        cdef double* x
        with nogil:
            for n in range(components.shape[0]):
                self.aim(components[n], self.damping)
                x = &self.x[components[n], 0]
                for row in range(size):
                    x[row] = min(max(pull[row] / weight[row], low), high)

    cdef inline Problem aimed(self, Py_ssize_t k, double[:, ::1] multipliers) noexcept nogil:
        self.aim(k, self.damping)
        return Problem(&self.weight[0], &self.pull[0], &multipliers[k, 0], &self.x[k, 0])

    def ordered_steps(self, const int64_t[::1] components, Projection order,
                      double[:, ::1] multipliers):
        cdef Py_ssize_t n
        with nogil:
            for n in range(components.shape[0]):
                order.project(self.aimed(components[n], multipliers))

    def boxed_steps(self, const int64_t[::1] components, BoxProjection box,
                    double[:, ::1] multipliers, double[:, ::1] pushes):
        cdef Py_ssize_t n, row
        cdef double least, extra
        cdef Problem at
        with nogil:
            for n in range(components.shape[0]):
                at = self.aimed(components[n], multipliers)
                # Dykstra's method crawls on very unequal weights, so a light row is tied to its value.
                least = sum_of(at.weight, self.size) / self.size / 30
                for row in range(self.size if box.order.ratio.shape[0] else 0):
                    extra = max(least - self.weight[row], 0.0)
                    self.weight[row] += extra
                    self.pull[row] += extra * at.x[row]
                box.project(at, &pushes[components[n], 0])

    def share_sweeps(self, Py_ssize_t sweeps):
        """For rows that add up to 1: move the best amount between each two components in turn."""
        cdef double[:, ::1] slopes = np.empty((self.p, self.size))
        cdef Py_ssize_t sweep, k, j, m, row
        cdef double* moved = &self.pull[0]
        with nogil:
            for k in range(self.p):
                self.aim(k, 0)
                for row in range(self.size):
                    slopes[k, row] = self.weight[row] * self.x[k, row] - self.pull[row]
            for sweep in range(sweeps):
                for k in range(self.p):
                    for j in range(k):
                        self.exchange(j, k, &slopes[j, 0], &slopes[k, 0], moved)
                        for m in range(self.p):
                            self.add_coupled(&slopes[m, 0], 1, m, k, moved)
                            self.add_coupled(&slopes[m, 0], -1, m, j, moved)

    cdef void exchange(self, Py_ssize_t j, Py_ssize_t k, double* slope_j, double* slope_k,
                       double* moved) noexcept nogil:
        """Move each row's best amount from component j to component k."""
        cdef const double* jj = &self.gram[j, j, 0]
        cdef const double* kk = &self.gram[k, k, 0]
        cdef const double* kj = &self.gram[k, j, 0]
        cdef double* giver = &self.x[j, 0]
        cdef double* taker = &self.x[k, 0]
        cdef double curvature, l2 = self.l2, damping = self.damping
        cdef Py_ssize_t row, size = self.size, stride = self.stride
        for row in range(size):
            curvature = jj[row * stride] + kk[row * stride] - 2 * kj[row * stride] + 2 * l2 + damping
            moved[row] = (slope_j[row] - slope_k[row]) / max(curvature, damping)
        for row in range(size):
            moved[row] = min(max(moved[row], -taker[row]), giver[row])
        add_times(giver, -1, moved, size)
        add_times(taker, 1, moved, size)
        add_times(slope_j, -l2, moved, size)
        add_times(slope_k, l2, moved, size)

    def objective(self):
        cdef Py_ssize_t k, row
        cdef double total = 0
        with nogil:
            for k in range(self.p):
                self.aim(k, 0)
                for row in range(self.size):
                    total += self.x[k, row] * (self.weight[row] * self.x[k, row] - self.pull[row]
                                               - self.targets[k, row]) / 2
        return total
