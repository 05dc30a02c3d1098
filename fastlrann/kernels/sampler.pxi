# One thread's stream of shuffled samples and their negatives, a run of batches at a time.

cdef enum:
    RETRIES = 32  # draws before a user counts as having nothing left to sample
    AHEAD = 16    # how many samples early their rows are prefetched
    SLACK = 48    # entries past a run's end that vector loads and prefetches may read


cdef struct Known:
    # A one-hash Bloom filter of the block's pairs. It never misses one, and a false hit (about
    # 1 in 100, different in each block) only costs another draw. A user's bits are in slot order.
    uint8_t* bits
    uint64_t salt
    int shift
    int32_t first_slot


cdef inline uint64_t bit_of(Known* known, int32_t user, int32_t slot) noexcept nogil:
    return (<uint32_t>user * known.salt >> known.shift) + <uint32_t>(slot - known.first_slot)


cdef inline uint32_t known_from(Known* known, int32_t user, int32_t slot) noexcept nogil:
    """A bit for this slot and for each of the next 31."""
    cdef uint64_t word, bit = bit_of(known, user, slot)
    memcpy(&word, known.bits + (bit >> 3), sizeof(word))
    return <uint32_t>(word >> (bit & 7))


cdef inline int32_t draw_negative(Block* block, Known* known, int32_t user,
                                  uint64_t bits) noexcept nogil:
    """A uniform slot of the block that the user lacks, or -1."""
    cdef int32_t slot
    cdef int attempt
    for attempt in range(RETRIES):
        slot = block.first_slot + below(bits, block.slots)
        if not known_from(known, user, slot) & 1:
            return slot
        bits = scramble(bits + GOLDEN)
    return -1


@cython.final
cdef class Sampler:
    """Fills `users`, `items` and `values`, and for a pairwise loss the negatives in `others`.

    Items are given by their slots.
    """

    cdef readonly int32_t[::1] users, items, others
    cdef readonly float[::1] values
    cdef readonly Py_ssize_t size, negatives
    cdef Schedule schedule
    cdef Block block
    cdef Known known
    cdef bint pairwise, checked, holding, linger
    cdef bint fresh  # whether this run is the first of its block
    cdef Py_ssize_t run, position, home, homes
    cdef uint8_t[::1] bits
    cdef uint64_t[::1] noise
    cdef Sample[::1] scratch
    cdef int64_t[::1] ends

    def __init__(self, Schedule schedule, bint pairwise, Py_ssize_t negatives, bint checked,
                 Py_ssize_t run, Py_ssize_t thread, Py_ssize_t threads):
        """A run takes `run` samples. Unless `checked`, a negative may be a known pair."""
        self.home = schedule.groups * thread // threads
        self.homes = schedule.groups * (thread + 1) // threads - self.home
        self.linger = thread > 0
        edges = np.asarray(schedule.edges)
        largest = int((edges[:, schedule.groups] - edges[:, 0]).max(initial=1))
        self.schedule, self.pairwise, self.negatives = schedule, pairwise, negatives
        self.checked, self.run = checked and negatives > 0, min(run, largest)
        capacity = self.run * (1 if pairwise else 1 + negatives) + SLACK
        self.users, self.items, self.others = aligned_zeros((3, capacity), np.int32)
        self.noise = aligned_zeros(capacity, np.uint64)
        self.values = aligned_zeros(capacity)
        words = 2 * max(largest, 64) if self.checked else 64
        self.bits = aligned_zeros(8 * (words + len(schedule.pool) // 64 + 2), np.uint8)
        self.scratch = np.empty(largest + 1, SAMPLE)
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
        self.fresh = not self.holding or self.position == self.block.size
        if self.fresh:
            if self.holding:
                self.schedule.release(&self.block)
            self.holding = self.schedule.acquire(&self.block, self.home, self.homes, self.linger)
            if not self.holding:
                return False
            self.schedule.open(&self.block, &self.scratch[0], &self.ends[0])
            self.position = 0
            self.learn_pairs()
        self.draw()
        return True

    cdef void learn_pairs(self) noexcept nogil:
        cdef Known known = Known(&self.bits[0], random_bits(&self.block.stream) | 1, 52,
                                 self.block.first_slot)
        cdef const Sample* samples = self.block.samples
        cdef Py_ssize_t at, words = 64, size = self.block.size
        cdef uint64_t bit
        if self.checked:
            while words < size:
                words *= 2
                known.shift -= 1
            memset(known.bits, 0, 8 * (words + self.block.slots // 64 + 2))
            for at in range(size):
                bit = bit_of(&known, samples[at].user, samples[at].slot)
                known.bits[bit >> 3] |= 1 << (bit & 7)
        self.known = known

    # The passes below are short loops over local variables. Fused into one, each sample's loads
    # would wait for the addresses of the stores before them.

    cdef void draw(self) noexcept nogil:
        cdef Py_ssize_t size = min(self.run, self.block.size - self.position)
        cdef Sample* samples = self.block.samples + self.position
        if self.schedule.shuffled:
            shuffle(samples, size, self.block.size - self.position, self.fresh_noise(size))
        self.position += size
        if self.pairwise:
            self.emit_triples(samples, size)
        else:
            self.emit_labels(samples, size)

    cdef uint32_t* fresh_noise(self, Py_ssize_t count) noexcept nogil:
        fill_random(&self.block.stream, &self.noise[0], count // 2 + 1)
        return <uint32_t*>&self.noise[0]

    cdef void emit_triples(self, const Sample* samples, Py_ssize_t count) noexcept nogil:
        cdef const uint32_t* noise = self.fresh_noise(count)
        cdef Block block = self.block
        cdef Known known = self.known
        cdef int32_t* users = &self.users[0]
        cdef int32_t* slots = &self.items[0]
        cdef int32_t* others = &self.others[0]
        cdef float* values = &self.values[0]
        cdef Py_ssize_t n, size = 0
        cdef int32_t slot
        for n in range(count):
            slot = draw_negative(&block, &known, samples[n].user, noise[n])
            if slot >= 0:
                users[size], slots[size] = samples[n].user, samples[n].slot
                others[size], values[size] = slot, samples[n].value
                size += 1
        self.size = size

    cdef void emit_labels(self, const Sample* samples, Py_ssize_t count) noexcept nogil:
        cdef Py_ssize_t n, extra, size = 0, negatives = self.negatives
        cdef const uint32_t* noise = self.fresh_noise(count * negatives)
        cdef Block block = self.block
        cdef Known known = self.known
        cdef int32_t* users = &self.users[0]
        cdef int32_t* slots = &self.items[0]
        cdef float* values = &self.values[0]
        cdef int32_t slot
        if not negatives:
            for n in range(count):
                users[n], slots[n], values[n] = samples[n].user, samples[n].slot, samples[n].value
            self.size = count
            return
        for n in range(count):
            users[size], slots[size] = samples[n].user, samples[n].slot
            values[size] = samples[n].value
            size += 1
            if samples[n].value > 0:
                for extra in range(negatives):
                    slot = draw_negative(&block, &known, samples[n].user,
                                         noise[n * negatives + extra])
                    if slot >= 0:
                        users[size], slots[size], values[size] = samples[n].user, slot, -1
                        size += 1
        self.size = size


cdef inline void shuffle(Sample* samples, Py_ssize_t count, uint64_t size,
                         uint32_t* noise) noexcept nogil:
    """The first `count` steps of a Fisher-Yates shuffle."""
    cdef Sample sample
    cdef Sample* picked
    cdef Py_ssize_t n
    for n in range(count):
        noise[n] = n + below(noise[n], size - n)
    for n in range(count):
        picked = samples + noise[n]
        sample = picked[0]
        picked[0] = samples[n]
        samples[n] = sample
