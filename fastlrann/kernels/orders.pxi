# Project one component of an NMF onto its order: x[upper] >= ratio * x[lower], and x >= 0.
#
# A binding constraint joins values of one sign, so solving without x >= 0 and then clipping is exact.

cdef struct Pool:
    # Its values are pulled / weighed * exp(level - peak).
    Py_ssize_t first
    double peak, pulled, weighed


@cython.final
cdef class Projection:
    """It has scratch space, so it serves one thread at a time."""

    cdef const int64_t[::1] upper, lower, chain_starts, chain_nodes
    cdef const double[::1] ratio, levels
    cdef ActiveSet graph
    cdef Pool[::1] pools
    cdef Py_ssize_t size

    def __init__(self, order, Py_ssize_t size):
        self.upper, self.lower, self.ratio = order.edges
        self.chain_starts, self.chain_nodes, self.levels = order.chains
        self.graph, self.size = ActiveSet(order.graph, size), size
        self.pools = np.zeros(size + 1, "i8, f8, f8, f8")

    def apply(self, const double[::1] weight, const double[::1] pull, double[::1] multipliers,
              double[::1] x):
        """Write the solution to `x`. `multipliers` has one entry more than the graph has edges."""
        if self.size:
            self.project(Problem(&weight[0], &pull[0], &multipliers[0], &x[0]))

    def tighten(self, double[::1] low, double[::1] high):
        """Raise the least values and lower the greatest, until each of them is in order."""
        if self.size:
            self.lift(&low[0])
            self.press(&high[0])

    cdef void project(self, Problem at) noexcept nogil:
        cdef Py_ssize_t n
        for n in range(self.chain_starts.shape[0] - 1):
            self.project_chain(at, self.chain_starts[n], self.chain_starts[n + 1])
        if self.graph.count:
            self.graph.project(at)
        for n in range(self.size):
            if at.x[n] < 1e-290:  # below this, rounding is no longer relative
                at.x[n] = 0
        self.lift(at.x)  # by the last few bits

    cdef void project_chain(self, Problem at, Py_ssize_t start, Py_ssize_t end) noexcept nogil:
        """Pool adjacent violators."""
        cdef Pool* pools = &self.pools[0]
        cdef Pool own, last
        cdef Py_ssize_t n, place, count = 0
        cdef double top, above, here
        for place in range(start, end):
            n = self.chain_nodes[place]
            own = Pool(place, self.levels[place], at.pull[n], at.weight[n])
            while count:
                last = pools[count - 1]
                top = max(own.peak, last.peak)
                above, here = exp(last.peak - top), exp(own.peak - top)
                if last.pulled / last.weighed * here >= own.pulled / own.weighed * above:
                    break
                count -= 1
                own = Pool(last.first, top, own.pulled * here + last.pulled * above,
                           own.weighed * here * here + last.weighed * above * above)
            pools[count] = own
            count += 1
        pools[count].first = end
        for n in range(count):
            for place in range(pools[n].first, pools[n + 1].first):
                at.x[self.chain_nodes[place]] = (pools[n].pulled / pools[n].weighed
                                                 * exp(self.levels[place] - pools[n].peak))

    cdef void lift(self, double* x) noexcept nogil:
        """Raise values until each constraint holds as a caller would compute it."""
        cdef Py_ssize_t sweep, e
        cdef bint moved
        for sweep in range(self.size + 1):
            moved = False
            for e in range(self.ratio.shape[0]):
                if x[self.upper[e]] < self.ratio[e] * x[self.lower[e]]:
                    x[self.upper[e]], moved = self.ratio[e] * x[self.lower[e]], True
            if not moved:
                break

    cdef void press(self, double* x) noexcept nogil:
        """The opposite of `lift`."""
        cdef Py_ssize_t sweep, e, below
        cdef double above
        cdef bint moved
        for sweep in range(self.size + 1):
            moved = False
            for e in range(self.ratio.shape[0] - 1, -1, -1):
                above, below = x[self.upper[e]], self.lower[e]
                if above < self.ratio[e] * x[below]:
                    x[below], moved = above / self.ratio[e], True
                    while above < self.ratio[e] * x[below]:
                        x[below] = nextafter(x[below], 0)
            if not moved:
                break


def growing_cycle(const int64_t[::1] upper, const int64_t[::1] lower, const double[::1] gain,
                  Py_ssize_t size):
    """Return the edges of a cycle whose gains add up to more than 0, or none. By Bellman-Ford."""
    cdef double[::1] height = np.zeros(size)
    cdef int64_t[::1] cause = np.full(size, -1, np.int64)
    cdef Py_ssize_t sweep, n, e, lifted, count = gain.shape[0]
    for sweep in range(size + 1):
        lifted = -1
        for n in range(count):
            e = n if sweep % 2 else count - 1 - n  # a long ring may run either way round
            if height[upper[e]] < height[lower[e]] + gain[e]:
                height[upper[e]], cause[upper[e]], lifted = height[lower[e]] + gain[e], e, upper[e]
        if lifted < 0:
            break
        # Following the causes for `size` steps without an end means going round a cycle.
        for n in range(size):
            lifted = lower[cause[lifted]] if lifted >= 0 and cause[lifted] >= 0 else -1
        if lifted >= 0:
            cycle = [e := cause[lifted]]
            while lower[e] != lifted:
                cycle.append(e := cause[lower[e]])
            return np.array(cycle, np.int64)
    return np.empty(0, np.int64)
