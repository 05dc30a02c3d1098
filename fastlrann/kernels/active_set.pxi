# The exact projection onto any graph of constraints: Lawson and Hanson's active set, on the dual.
#
# Binding constraints tie nodes into clusters. In a cluster that is a tree, every value is a fixed
# multiple of one unknown, which has a closed form, and the multipliers follow from the leaves
# inwards. One more binding constraint, whose ratio disagrees with the tree's, holds the cluster at
# zero. So a step costs only the size of one cluster, and the last call's clusters are a good start.
# A constraint is binding while its multiplier is above 0.

cdef struct Problem:
    # Minimise the sum of weight * (x - pull / weight) ** 2.
    const double* weight
    const double* pull
    double* multipliers  # of the graph's constraints, which carry over from one call to the next
    double* x


cdef struct Violation:
    double excess
    Py_ssize_t edge


cdef int worst_first(const void* a, const void* b) noexcept nogil:
    cdef Violation one = (<const Violation*>a)[0], other = (<const Violation*>b)[0]
    if one.excess == other.excess:
        return 1 if one.edge > other.edge else -1
    return 1 if one.excess < other.excess else -1


cdef struct Member:
    # One node of a cluster, in the order of a walk, and the arc that led to it from its parent.
    int32_t node, link, arc, parent
    double scale, wanted


@cython.final
cdef class ActiveSet:
    cdef const int32_t[::1] upper, lower, nodes, starts, arc_edge, arc_target
    cdef const double[::1] ratio, arc_gain, arc_slope
    cdef Member[::1] cluster
    cdef Violation[::1] violations
    cdef int32_t[::1] stack, place
    cdef uint8_t[::1] stale  # a node is stale until its cluster is solved again
    cdef Py_ssize_t count, members

    def __init__(self, graph, Py_ssize_t size):
        (self.upper, self.lower, self.ratio, self.nodes, self.starts, self.arc_edge, self.arc_target,
         self.arc_gain, self.arc_slope) = graph
        self.count = len(graph.ratio)
        self.cluster = np.zeros(size + 3, "i4, i4, i4, i4, f8, f8")
        self.violations = np.zeros(self.count + 1, "f8, i8")
        self.stack = np.zeros(size + 4 * self.count + 1, np.int32)
        self.place, self.stale = np.zeros(size, np.int32), np.zeros(size, np.uint8)

    cdef inline double excess(self, const double* x, Py_ssize_t e) noexcept nogil:
        """Less than the margin is rounding, or a cycle that states an equality."""
        return self.ratio[e] * x[self.lower[e]] - max(x[self.upper[e]], 0.0) * (1 + 1e-11)

    cdef void project(self, Problem at) noexcept nogil:
        cdef Py_ssize_t n, e, found, sweep, depth = 0
        cdef bint progress
        for n in range(self.nodes.shape[0]):
            at.x[self.nodes[n]] = at.pull[self.nodes[n]] / at.weight[self.nodes[n]]
        for e in range(self.count):
            self.stack[depth] = self.upper[e]
            depth += at.multipliers[e] > 0
        self.settle(at, depth)
        for sweep in range(1000):  # the method is finite; the bound guards against rounding
            found, progress = 0, False
            for e in range(self.count):
                self.violations[found] = Violation(self.excess(at.x, e), e)
                found += self.violations[found].excess > 0
            qsort(&self.violations[0], found, sizeof(Violation), worst_first)  # which cures many
            for n in range(found):
                e = self.violations[n].edge
                if self.excess(at.x, e) > 0 and at.multipliers[e] == 0:
                    at.multipliers[e], self.stack[0] = 1e-300, self.upper[e]
                    self.settle(at, 1)
                    progress |= at.multipliers[e] > 0
            if not progress:
                break

    cdef void settle(self, Problem at, Py_ssize_t depth) noexcept nogil:
        """Solve the stacked nodes' clusters, and release constraints that stop binding."""
        cdef Py_ssize_t n, loop
        for n in range(depth):
            self.stale[self.stack[n]] = True
        while depth:
            depth -= 1
            if self.stale[self.stack[depth]]:
                loop = self.walk(at.multipliers, self.stack[depth])
                self.solve(at, loop)
                depth = self.release(at.multipliers, loop < 0, depth)

    cdef inline Py_ssize_t walk(self, const double* multipliers, int32_t node) noexcept nogil:
        """List a node's cluster. Returns the constraint that closes a loop in it, or -1."""
        cdef Member* cluster = &self.cluster[0]
        cdef Py_ssize_t arc, came, parent, members = 1, read = 1, queued = 1, loop = -1
        cluster[0].node, cluster[0].link, cluster[0].scale, self.place[node] = node, -1, 1, 0
        while True:
            came = cluster[members - 1].link
            for arc in range(self.starts[node], self.starts[node + 1]):  # a branch would be a coin toss
                cluster[queued].arc, cluster[queued].parent = arc, members - 1
                queued += (multipliers[self.arc_edge[arc]] > 0) & (self.arc_edge[arc] != came)
            while read < queued:
                arc, parent = cluster[read].arc, cluster[read].parent
                node, read = self.arc_target[arc], read + 1
                if self.place[node] >= members or cluster[self.place[node]].node != node:
                    break
                loop = self.arc_edge[arc]
            else:
                self.members = members
                return loop
            cluster[members] = Member(node, self.arc_edge[arc], arc, parent,
                                      cluster[parent].scale * self.arc_gain[arc], 0)
            self.place[node], members = members, members + 1

    cdef inline void solve(self, Problem at, Py_ssize_t loop) noexcept nogil:
        """Find the cluster's values. A link's multiplier balances the residuals beyond it."""
        cdef Member* cluster = &self.cluster[0]
        cdef Member* above
        cdef Member* below
        cdef Py_ssize_t n, node
        cdef double unknown, pulled = 0, weighed = 0, through_loop = 0
        for n in range(self.members):
            pulled += cluster[n].scale * at.pull[cluster[n].node]
            weighed += cluster[n].scale * cluster[n].scale * at.weight[cluster[n].node]
        unknown = pulled / weighed if loop < 0 else 0
        for n in range(self.members):
            node = cluster[n].node
            at.x[node], self.stale[node] = unknown * cluster[n].scale, False
            cluster[n].wanted = (at.weight[node] * at.x[node] - at.pull[node]) * cluster[n].scale
        if loop >= 0:
            above, below = cluster + self.place[self.upper[loop]], cluster + self.place[self.lower[loop]]
            through_loop = pulled / (self.ratio[loop] * below.scale - above.scale)
            above.wanted -= through_loop * above.scale
            below.wanted += through_loop * self.ratio[loop] * below.scale
        for n in range(self.members - 1, 0, -1):
            cluster[cluster[n].parent].wanted += cluster[n].wanted
            cluster[n].wanted /= cluster[n].scale * self.arc_slope[cluster[n].arc]
        cluster[0].wanted, cluster[0].link = through_loop, loop

    cdef inline Py_ssize_t release(self, double* multipliers, Py_ssize_t first,
                                   Py_ssize_t depth) noexcept nogil:
        """Move towards the wanted multipliers until one reaches zero, and stack that link's ends."""
        cdef Member* cluster = &self.cluster[0]
        cdef Py_ssize_t n, e, blocking = -1
        cdef double now, step = 1
        for n in range(first, self.members):
            now = multipliers[cluster[n].link]
            if cluster[n].wanted <= 0 and now / (now - cluster[n].wanted) <= step:
                step, blocking = now / (now - cluster[n].wanted), n
        for n in range(first, self.members):
            e = cluster[n].link
            multipliers[e] = (1 - step) * multipliers[e] + step * cluster[n].wanted
            if n == blocking or not multipliers[e] > 0:
                multipliers[e] = 0
                self.stack[depth], self.stack[depth + 1] = self.upper[e], self.lower[e]
                self.stale[self.upper[e]] = self.stale[self.lower[e]] = True
                depth += 2
        return depth
