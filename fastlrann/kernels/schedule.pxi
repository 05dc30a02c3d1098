# An epoch as a grid of blocks that threads can train without sharing a row.
#
# Users are cut into G ranges. Items are put in a random order, whose places are called slots, and
# the slots are cut into G ranges. To draw a new such order is to `deal` the items.
#
# The groups of the larger side stay with a thread, and so in its core's cache; in round r, staying
# group a is visited by the other side's group (a - r) % G. A block waits only for the two earlier
# blocks that used its groups, so every row sees the same updates in the same order on any number
# of threads.

cdef enum:
    PATIENCE = 2000  # looks for a free block before a thread returns to Python: about a millisecond


cdef struct Sample:
    int32_t user
    int32_t slot
    float value  # the weight, negated for a negative label


SAMPLE = np.dtype([("user", "i4"), ("slot", "i4"), ("value", "f4")])


cdef struct Block:
    Sample* samples
    Py_ssize_t size
    int32_t first_slot, slots
    Py_ssize_t staying, visiting, round
    int64_t state
    uint64_t stream


@cython.final
cdef class Schedule:
    cdef Sample[::1] samples
    cdef readonly int32_t[::1] pool      # the item in each slot
    cdef readonly int64_t[:, ::1] edges  # [g, h] is where block (g, h) starts in `samples`
    cdef int32_t[::1] moved, origin      # each slot's successor and predecessor in a deal
    cdef int32_t[::1] spare
    cdef int32_t[::1] first_slots        # of each item group, then the total
    cdef int64_t[:, ::1] progress        # twice each group's rounds done, plus 1 while in use
    cdef double[:, ::1] sums             # each staying group's loss and weight
    cdef readonly Py_ssize_t groups
    cdef readonly bint copy              # which of two copies of the item rows matches `pool`
    cdef uint64_t key, group_scale
    cdef bint items_stay, dealt, shuffled
    cdef int64_t rounds                  # of all the epochs begun
    cdef int64_t stopped
    cdef float lr

    def __init__(self, Py_ssize_t size, const int64_t[::1] cuts, pool, bint items_stay):
        """`cuts` gives the first sample of each user group, then the total."""
        self.samples = np.empty(size + 1, SAMPLE)
        self.groups, self.items_stay = len(cuts) - 1, items_stay
        self.pool = np.array(pool, np.int32)
        self.moved, self.origin, self.spare = np.empty((3, len(pool)), np.int32)
        self.group_scale = (<uint64_t>self.groups << 47) // <uint64_t>len(pool)
        firsts = -(-(np.arange(self.groups + 1) << 47) // self.group_scale)
        self.first_slots = np.minimum(firsts, len(pool)).astype(np.int32)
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

    cdef deal(self, uint64_t key):
        """Draw new item groups. The epoch's first round sorts the samples into them."""
        cdef Py_ssize_t slot, other
        self.copy = not self.copy
        for slot in range(self.pool.shape[0]):
            other = below(random_bits(&key), slot + 1)
            self.moved[slot] = self.moved[other]
            self.moved[other] = slot
        for slot in range(self.pool.shape[0]):
            self.origin[self.moved[slot]] = slot
            self.spare[self.moved[slot]] = self.pool[slot]
        self.pool[:] = self.spare

    def begin(self, uint64_t key, float lr, bint shuffled, bint dealt):
        """Start an epoch, which lingering threads join at once. Several groups need a first deal."""
        self.key, self.lr, self.shuffled, self.dealt = key, lr, shuffled, dealt
        if dealt:
            self.deal(key)
        self.sums[:, :] = 0
        atomic_set(&self.rounds, self.rounds + self.groups)

    def stop(self):
        """Hand out no more blocks."""
        atomic_set(&self.stopped, 1)

    def mean_loss(self):
        cdef double loss = 0, weight = 0
        cdef Py_ssize_t group
        for group in range(self.groups):
            loss += self.sums[group, 0]
            weight += self.sums[group, 1]
        return loss / weight if weight else 0.0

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

    cdef inline bint claim(self, Py_ssize_t staying, Block* block) noexcept nogil:
        """Take a staying group's next block, if neither of its groups is in use or behind."""
        cdef int64_t state = atomic_get(&self.progress[staying, 0])
        cdef Py_ssize_t round = self.groups - (atomic_get(&self.rounds) - state // 2)
        cdef Py_ssize_t visiting = staying - round + (self.groups if round > staying else 0)
        if (state % 2 or not 0 <= round < self.groups
                or atomic_get(&self.progress[self.groups + visiting, 0]) != state
                or not atomic_swap_if(&self.progress[staying, 0], state, state + 1)):
            return False
        block.staying, block.visiting, block.round, block.state = staying, visiting, round, state
        return True

    cdef bint acquire(self, Block* block, Py_ssize_t home, Py_ssize_t homes,
                      bint linger) noexcept nogil:
        """Claim a block, waiting a while for one. To `linger` is to wait for the next epoch too."""
        cdef Py_ssize_t attempt, step, last = max(0, block.staying - home)
        for attempt in range(PATIENCE):
            if atomic_get(&self.stopped):
                break
            for step in range(homes):  # first the group that is in this core's cache
                if self.claim(home + (last + step) % homes, block):
                    return True
            for step in range(homes, self.groups):
                if self.claim((home + step) % self.groups, block):
                    return True
            if not linger and self.finished():
                break
            yield_core()
        return False

    cdef bint finished(self) noexcept nogil:
        cdef Py_ssize_t group
        for group in range(self.groups):
            if atomic_get(&self.progress[group, 0]) < 2 * atomic_get(&self.rounds):
                return atomic_get(&self.stopped)
        return True

    cdef void open(self, Block* block, Sample* scratch, int64_t* ends) noexcept nogil:
        cdef Py_ssize_t g = block.visiting if self.items_stay else block.staying
        cdef Py_ssize_t h = block.staying if self.items_stay else block.visiting
        if block.round == 0 and self.dealt:
            self.regroup(g, scratch, ends)
        block.samples = &self.samples[0] + self.edges[g, h]
        block.size = self.edges[g, h + 1] - self.edges[g, h]
        block.first_slot = self.first_slots[h]
        block.slots = self.first_slots[h + 1] - block.first_slot
        block.stream = substream(self.key, g * self.groups + h)
        # This thread's next block is most often that of the next visitor.
        cdef Py_ssize_t visitor = (block.visiting or self.groups) - 1
        cdef int64_t* edge = &self.edges[visitor, h] if self.items_stay else &self.edges[g, visitor]
        prefetch_row(<float*>(&self.samples[0] + edge[0]), 3 * min(edge[1] - edge[0], 256))

    cdef void release(self, Block* block) noexcept nogil:
        atomic_set(&self.progress[self.groups + block.visiting, 0], block.state + 2)
        atomic_set(&self.progress[block.staying, 0], block.state + 2)
