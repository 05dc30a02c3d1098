# One thread's stream of shuffled samples and their negatives, a run of batches at a time.

cdef enum:
    RETRIES = 32  # draws before a user counts as having nothing left to sample
    SLACK = 48    # entries past a run's end that vector loads and prefetches may read


cdef struct Known:
    # A one-hash Bloom filter of the block's pairs. It never misses one, and a false hit (under
    # 1 in 64, different in each block) only costs another draw.
    uint64_t* bits
    uint64_t salt
    int shift


cdef inline uint64_t bit_of(Known* known, int32_t user, int32_t slot) noexcept nogil:
    cdef uint64_t mixed = (<uint64_t>user << 32 | <uint64_t>slot) * known.salt
    return ((mixed ^ (mixed >> 32)) * known.salt) >> known.shift


cdef inline bint is_known(Known* known, int32_t user, int32_t slot) noexcept nogil:
    cdef uint64_t bit = bit_of(known, user, slot)
    return known.bits[bit >> 6] >> (bit & 63) & 1


cdef inline int32_t draw_negative(Block* block, Known* known, int32_t user,
                                  uint64_t bits) noexcept nogil:
    """A uniform slot of the block that the user lacks, or -1."""
    cdef int32_t slot
    cdef int attempt
    for attempt in range(RETRIES):
        slot = block.first_slot + below(bits, block.slots)
        if not is_known(known, user, slot):
            return slot
        bits = random_bits(&bits)
    return -1


@cython.final
cdef class Sampler:
    """Fills `users`, `slots` and `values`, and for a pairwise loss the negatives in `others`."""

    cdef readonly int32_t[::1] users, slots, others
    cdef readonly float[::1] values
    cdef readonly Py_ssize_t size, negatives
    cdef Schedule schedule
    cdef Block block
    cdef Known known
    cdef bint pairwise, checked, holding
    cdef Py_ssize_t run, position
    cdef uint64_t[::1] bits
    cdef Sample[::1] scratch
    cdef int64_t[::1] ends

    def __init__(self, Schedule schedule, bint pairwise, Py_ssize_t negatives, bint checked,
                 Py_ssize_t run):
        """A run takes `run` samples. Unless `checked`, a negative may be a known pair."""
        edges = np.asarray(schedule.edges)
        largest = int((edges[:, schedule.groups] - edges[:, 0]).max())
        self.schedule, self.pairwise, self.negatives = schedule, pairwise, negatives
        self.checked, self.run = checked and negatives > 0, min(run, largest)
        capacity = self.run * (1 if pairwise else 1 + negatives) + SLACK
        self.users, self.slots, self.others = aligned_zeros((3, capacity), np.int32)
        self.values = aligned_zeros(capacity)
        self.bits = aligned_zeros(2 * max(largest, 64) if self.checked else 64, np.uint64)
        self.scratch = np.empty_like(schedule.samples[:largest if schedule.groups > 1 else 1])
        self.ends = aligned_zeros(schedule.groups, np.int64)

    def next_run(self):
        """Draw the next run. False once the epoch is over."""
        return self.advance()

    def candidates(self, const int32_t[::1] users, Py_ssize_t count):
        """Draw `count` more negatives for each user, -1 where there is none."""
        cdef int32_t[:, ::1] drawn = np.empty((len(users), count), np.int32)
        cdef Py_ssize_t row, n
        for row in range(users.shape[0]):
            for n in range(count):
                drawn[row, n] = draw_negative(&self.block, &self.known, users[row],
                                              random_bits(&self.block.stream))
        return np.asarray(drawn)

    cdef bint advance(self) noexcept nogil:
        while not self.holding or self.position == self.block.size:
            if self.holding:
                self.schedule.release(&self.block)
            self.holding = self.schedule.acquire(&self.block, &self.scratch[0], &self.ends[0])
            if not self.holding:
                return False
            self.position = 0
            self.learn_pairs()
        self.draw()
        return True

    cdef void learn_pairs(self) noexcept nogil:
        cdef Known known = Known(&self.bits[0], random_bits(&self.block.stream) | 1, 52)
        cdef const Sample* samples = self.block.samples
        cdef Py_ssize_t at, words = 64
        cdef uint64_t bit
        if self.checked:
            while words < self.block.size:
                words *= 2
                known.shift -= 1
            memset(known.bits, 0, words * sizeof(uint64_t))
            for at in range(self.block.size):
                bit = bit_of(&known, samples[at].user, samples[at].slot)
                known.bits[bit >> 6] |= 1ULL << (bit & 63)
        self.known = known

    cdef void draw(self) noexcept nogil:
        # Local copies, so that the stores below cannot force a reload.
        cdef Block block = self.block
        cdef Known known = self.known
        cdef int32_t* users = &self.users[0]
        cdef int32_t* slots = &self.slots[0]
        cdef int32_t* others = &self.others[0]
        cdef float* values = &self.values[0]
        cdef Py_ssize_t at, n, size = 0, end = min(self.position + self.run, block.size)
        cdef bint pairwise = self.pairwise
        cdef Sample sample
        cdef Sample* picked
        cdef uint64_t bits
        cdef int32_t slot
        for at in range(self.position, end):
            bits = random_bits(&block.stream)
            picked = block.samples + at + below(bits >> 32, block.size - at)  # Fisher-Yates
            sample = picked[0]
            picked[0] = block.samples[at]
            block.samples[at] = sample
            users[size], slots[size], values[size] = sample.user, sample.slot, sample.value
            if pairwise:
                slot = draw_negative(&block, &known, sample.user, bits)
                if slot >= 0:
                    others[size] = slot
                    size += 1
                continue
            size += 1
            for n in range(self.negatives if sample.value > 0 else 0):
                slot = draw_negative(&block, &known, sample.user, random_bits(&block.stream))
                if slot >= 0:
                    users[size], slots[size], values[size] = sample.user, slot, -1
                    size += 1
        self.block.stream, self.position, self.size = block.stream, end, size
