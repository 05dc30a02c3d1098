# An epoch as a grid of blocks that threads can train without sharing a row.
#
# Users are cut into G ranges. Items are dealt into slots, and the slots cut into G ranges. In round
# r, user group g meets item group (g + r) % G. A block waits only for the two earlier blocks that
# used its groups, so there is no barrier, and every row sees the same updates in the same order
# on any number of threads.

cdef struct Sample:
    int32_t user
    int32_t slot
    float value  # the weight, negated for a negative label


cdef struct Block:
    Sample* samples
    Py_ssize_t size
    int32_t first_slot, slots
    Py_ssize_t user_group, item_group
    int64_t round
    uint64_t stream


@cython.final
cdef class Schedule:
    cdef Sample[::1] samples
    cdef readonly int32_t[::1] pool      # the item in each slot
    cdef readonly int64_t[:, ::1] edges  # [g, h] is where block (g, h) starts in `samples`
    cdef int32_t[::1] moved              # each slot's successor after a deal
    cdef int32_t[::1] spare
    cdef int64_t[:, ::1] progress        # twice each group's rounds done, plus 1 while in use
    cdef double[:, ::1] sums             # each user group's loss and weight
    cdef readonly Py_ssize_t groups
    cdef uint64_t key, group_scale
    cdef bint dealt
    cdef int64_t stopped

    def __init__(self, Py_ssize_t size, const int64_t[::1] cuts, pool):
        """`cuts` gives the first sample of each user group, then the total."""
        self.samples = np.empty(size + 1, [("user", "i4"), ("slot", "i4"), ("value", "f4")])
        self.groups = len(cuts) - 1
        self.pool = np.array(pool, np.int32)
        self.moved, self.spare = np.empty((2, len(pool)), np.int32)
        self.group_scale = (<uint64_t>self.groups << 47) // <uint64_t>len(pool)
        self.edges = np.repeat(np.asarray(cuts)[1:, None], self.groups + 1, axis=1)
        np.asarray(self.edges)[:, 0] = cuts[:self.groups]
        self.progress = aligned_zeros((2 * self.groups, 8), np.int64)
        self.sums = aligned_zeros((self.groups, 8), np.float64)

    def fill(self, const int64_t[::1] starts, const int32_t[::1] items, const float[::1] values,
             const int32_t[::1] slot_of, Py_ssize_t first_user, Py_ssize_t end_user):
        """Copy some users' rows in. No `values` means ones."""
        cdef Py_ssize_t user, at
        cdef bint ones = values is None
        with nogil:
            for user in range(first_user, end_user):
                for at in range(starts[user], starts[user + 1]):
                    self.samples[at] = Sample(user, slot_of[items[at]], 1 if ones else values[at])

    def begin(self, uint64_t key, bint deal):
        """Start an epoch; `deal` draws new item groups."""
        cdef Py_ssize_t slot, other
        cdef uint64_t stream = key
        self.key, self.dealt = key, deal and self.groups > 1
        self.stopped = 0
        self.progress[:, :] = 0
        self.sums[:, :] = 0
        if self.dealt:
            for slot in range(self.pool.shape[0]):
                other = below(random_bits(&stream), slot + 1)
                self.moved[slot] = self.moved[other]
                self.moved[other] = slot
            for slot in range(self.pool.shape[0]):
                self.spare[self.moved[slot]] = self.pool[slot]
            self.pool[:] = self.spare

    def stop(self):
        """Release every thread that waits for a block."""
        atomic_set(&self.stopped, 1)

    def mean_loss(self):
        loss, weight = np.asarray(self.sums)[:, :2].sum(axis=0)
        return float(loss / weight) if weight else 0.0

    cdef inline int32_t first_slot(self, Py_ssize_t group) noexcept nogil:
        cdef uint64_t slot = ((<uint64_t>group << 47) + self.group_scale - 1) // self.group_scale
        return min(slot, <uint64_t>self.pool.shape[0])

    cdef void regroup(self, Py_ssize_t group, Sample* scratch, int64_t* ends) noexcept nogil:
        """Sort one user group's samples into the blocks of the new deal."""
        cdef int64_t* edges = &self.edges[group, 0]
        cdef Sample* samples = &self.samples[0] + edges[0]
        cdef const int32_t* moved = &self.moved[0]
        cdef Py_ssize_t at, h, size = edges[self.groups] - edges[0]
        cdef uint64_t scale = self.group_scale
        cdef int32_t slot
        memset(ends, 0, self.groups * sizeof(int64_t))
        for at in range(size):
            slot = moved[samples[at].slot]
            scratch[at] = Sample(samples[at].user, slot, samples[at].value)
            ends[(slot * scale) >> 47] += 1
        for h in range(self.groups):
            edges[h + 1] = edges[h] + ends[h]
            ends[h] = edges[h] - edges[0]
        for at in range(size):
            h = (scratch[at].slot * scale) >> 47
            samples[ends[h]] = scratch[at]
            ends[h] += 1

    cdef inline bint claim(self, Py_ssize_t g, Block* block) noexcept nogil:
        """Take user group g's next block, if neither of its groups is in use or behind."""
        cdef int64_t state = atomic_get(&self.progress[g, 0])
        cdef Py_ssize_t round = state // 2, h = (g + round) % self.groups
        if (state % 2 or round == self.groups
                or atomic_get(&self.progress[self.groups + h, 0]) != state
                or not atomic_swap_if(&self.progress[g, 0], state, state + 1)):
            return False
        block.user_group, block.item_group, block.round = g, h, round
        return True

    cdef bint acquire(self, Block* block, Py_ssize_t home, Py_ssize_t home_end) noexcept nogil:
        """Claim a block, from the thread's home user groups if it can. False when none is left."""
        # The user group below the last one needs the item group that is now in this core's cache.
        if home < block.user_group < home_end and self.claim(block.user_group - 1, block):
            return True
        cdef Py_ssize_t step, g
        cdef bint waiting = True
        while waiting and not atomic_get(&self.stopped):
            waiting = False
            for step in range(self.groups):
                g = home + step - (self.groups if home + step >= self.groups else 0)
                if self.claim(g, block):
                    return True
                waiting = waiting or atomic_get(&self.progress[g, 0]) < 2 * self.groups - 1
            yield_core()
        return False

    cdef void open(self, Block* block, Sample* scratch, int64_t* ends) noexcept nogil:
        cdef Py_ssize_t g = block.user_group, h = block.item_group
        if block.round == 0 and self.dealt:
            self.regroup(g, scratch, ends)
        block.samples = &self.samples[0] + self.edges[g, h]
        block.size = self.edges[g, h + 1] - self.edges[g, h]
        block.first_slot = self.first_slot(h)
        block.slots = self.first_slot(h + 1) - block.first_slot
        block.stream = substream(self.key, g * self.groups + h)

    cdef void release(self, Block* block) noexcept nogil:
        atomic_set(&self.progress[self.groups + block.item_group, 0], 2 * block.round + 2)
        atomic_set(&self.progress[block.user_group, 0], 2 * block.round + 2)
