# Project one component onto low <= x <= high, and perhaps sum(x) = 1, together with any order.

cdef enum:
    MOST_ROUNDS = 400


cdef inline double sum_of(const double* values, Py_ssize_t size) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t n
    for n in range(size):
        total += values[n]
    return total


@cython.final
cdef class BoxProjection:
    cdef Projection order
    cdef const double[::1] low, high
    cdef bint sums
    cdef double[:, ::1] ends  # the solutions whose sums are just below 1, and just above
    cdef double[::1] shifted, ahead, pushed

    def __init__(self, Projection order, const double[::1] low, const double[::1] high, bint sums):
        """The bounds must themselves be in order."""
        self.order, self.low, self.high, self.sums = order, low, high, sums
        self.ends = np.zeros((2, order.size))
        self.shifted, self.ahead, self.pushed = np.zeros((3, order.size))

    cdef void project(self, Problem at, double* push) noexcept nogil:
        """`push` has each row's multiplier of the bounds, and last that of the sum. It carries over.

        The sum rises with its multiplier, which is bracketed and then narrowed. The result lies
        between the bracket's two solutions, so the sum is exact even where it jumps.
        """
        cdef Py_ssize_t attempt, n, side, size = self.order.size
        cdef double miss, share, width, shift = push[size], step = 0, largest = 0
        cdef double per_row = sum_of(at.weight, size) / size / size
        cdef double shifts[2]
        cdef double misses[2]
        misses[0] = misses[1] = 0
        for n in range(size):
            largest = max(largest, at.weight[n], fabs(at.pull[n]))
        for n in range(size + 1):
            if fabs(push[n]) > 1e6 * largest:  # they are from before the component died out
                memset(push, 0, (size + 1) * sizeof(double))
                shift = 0
        for attempt in range(MOST_ROUNDS):
            self.within_bounds(at, shift, push)
            miss = sum_of(at.x, size) - 1
            if not self.sums or fabs(miss) < 1e-14:
                push[size] = shift
                return
            side = miss > 0
            memcpy(&self.ends[side, 0], at.x, size * sizeof(double))
            shifts[side], misses[side] = shift, miss
            if misses[1 - side] == 0:
                step = 4 * step if step else min(fabs(miss), 1.0) * per_row
                if step > 2e12 * largest:  # the bounds leave no room, or the search is lost
                    break
                shift += -step if side else step
                continue
            share, width = misses[0] / (misses[0] - misses[1]), shifts[1] - shifts[0]
            push[size] = shift = shifts[0] + width * (0.5 if attempt % 3 == 2 else share)
            if width * min(-misses[0], misses[1]) < 1e-14 * per_row:
                break
        # Any missing end is one that surely lies beyond: the least values, or the greatest.
        for side in range(2):
            if misses[side] == 0:
                for n in range(size):
                    self.ends[side, n] = self.high[n] if side else self.low[n]
                if side and self.high[0] == INFINITY:
                    for n in range(size):
                        self.ends[1, n] = max(self.low[n], 1.0)
                    self.order.lift(&self.ends[1, 0])
                misses[side] = sum_of(&self.ends[side, 0], size) - 1
        share = min(max(misses[0] / (misses[0] - misses[1]), 0.0), 1.0) if misses[0] < misses[1] else 0
        for n in range(size):
            at.x[n] = max((1 - share) * self.ends[0, n] + share * self.ends[1, n], self.low[n])
        self.order.lift(at.x)
        for n in range(size):
            at.x[n] = min(at.x[n], self.high[n])

    cdef void within_bounds(self, Problem at, double shift, double* push) noexcept nogil:
        """Dykstra's method, with momentum: project onto the order and onto the bounds, in turn."""
        cdef Py_ssize_t attempt, n, size = self.order.size
        cdef double gap, largest, progress, wanted, boxed, run = 0
        cdef double* ahead = &self.ahead[0]
        cdef double* pushed = &self.pushed[0]
        memcpy(ahead, push, size * sizeof(double))
        for attempt in range(MOST_ROUNDS):
            for n in range(size):
                self.shifted[n] = at.pull[n] + shift + ahead[n]
                at.x[n] = self.shifted[n] / at.weight[n]
            self.order.project(Problem(at.weight, &self.shifted[0], at.multipliers, at.x))
            gap = largest = progress = 0
            for n in range(size):
                wanted = at.x[n] - ahead[n] / at.weight[n]
                boxed = min(max(wanted, self.low[n]), self.high[n])
                pushed[n] = at.weight[n] * (boxed - wanted) if boxed > 0 else 0
                gap, largest = max(gap, fabs(boxed - at.x[n])), max(largest, boxed)
                progress += (boxed - at.x[n]) * (pushed[n] - push[n])
            if gap <= 1e-11 * largest or not self.order.ratio.shape[0]:
                break
            run = run + 1 if progress > 0 else 0
            for n in range(size):
                ahead[n], push[n] = pushed[n] + run / (run + 3) * (pushed[n] - push[n]), pushed[n]
        # This closes what is left of the gap. The least or greatest of two ordered vectors is ordered.
        for n in range(size):
            at.x[n] = min(max(at.x[n], self.low[n]), self.high[n])
