# Hard negatives. CHUNK neighbouring samples share their candidates, so scoring them is a small
# matrix product with one sample in each lane. Adding Gumbel noise before taking the highest score
# draws the negative from a softmax over the candidates.
#
# Candidates come in windows that are adjacent in the shuffled item order, so one word of the bit
# filter says which of a whole window a user knows.

cdef enum:
    WINDOW = 32
    NOISE = 4096  # places in a table of noise at which a chunk may start reading
    PARTS = CHUNK // LANES  # vectors that hold a chunk


cdef struct Leader:
    vec score, place  # in each lane, the best candidate so far


cdef inline void score_rivals(const float* columns, const float** rows, Py_ssize_t width,
                              vec* scores) noexcept nogil:
    """Add RIVALS rows' products with CHUNK users, whose factors are transposed in `columns`."""
    cdef Py_ssize_t c, k, part
    for k in range(width):
        for c in range(RIVALS):
            for part in range(PARTS):
                scores[c * PARTS + part] = mul_add(vload(columns + (part * width + k) * LANES),
                                                   splat(rows[c][k]), scores[c * PARTS + part])


@lru_cache(maxsize=1)
def gumbel_noise(float temperature, Py_ssize_t size):
    """One table for all of a fit's threads."""
    return np.float32(np.random.default_rng(0).gumbel(0, temperature, size))


@cython.final
cdef class HardNegatives:
    cdef Sampler sampler
    cdef int32_t[::1] candidates  # padded to whole windows
    cdef float[::1] columns
    cdef const float[::1] noise
    cdef Py_ssize_t count, width

    def __init__(self, Sampler sampler, Py_ssize_t width, float temperature):
        self.sampler, self.count, self.width = sampler, sampler.negatives, width
        self.candidates = aligned_zeros(self.count + WINDOW, np.int32)
        self.columns = aligned_zeros(width * CHUNK)
        self.noise = gumbel_noise(temperature, NOISE + len(self.candidates) * CHUNK)

    cdef void draw(self) noexcept nogil:
        """Draw the next chunk's candidates."""
        cdef Block* block = &self.sampler.block
        cdef int32_t* candidates = &self.candidates[0]
        cdef int32_t first, start, last, c, slot, slots = block.slots, first_slot = block.first_slot
        if not self.sampler.checked:  # the paper's recipe, whose slots are never dealt
            for c in range(self.count):
                candidates[c] = block.first_slot + below(random_bits(&block.stream), block.slots)
            return
        for first from 0 <= first < self.count by WINDOW:
            last = self.window_size(first) - 1
            start = below(random_bits(&block.stream), slots)
            for c in range(WINDOW):
                slot = start + min(c, last)
                candidates[first + c] = first_slot + slot - (slots if slot >= slots else 0)

    cdef inline Py_ssize_t window_size(self, Py_ssize_t first) noexcept nogil:
        return min(<Py_ssize_t>WINDOW, self.count - first, self.sampler.block.slots)

    cdef void pick(self, Side* user, Side* item, const int32_t* users, Py_ssize_t size,
                   int32_t* others) noexcept nogil:
        """Replace each sample's negative by its best candidate that is no known pair."""
        cdef const float* noise = &self.noise[below(random_bits(&self.sampler.block.stream), NOISE)]
        cdef const float* rows[CHUNK]
        cdef int32_t lanes[CHUNK]
        cdef float places[CHUNK]
        cdef Leader leaders[PARTS]
        cdef Py_ssize_t part, first, s, k, width = self.width
        for s in range(CHUNK):  # lanes past the end repeat a user, whose row no other thread has
            lanes[s] = users[min(s, size - 1)]
            rows[s] = user.rows + width * lanes[s]
        for part in range(PARTS):
            for k from 0 <= k < width by LANES:
                transpose(rows + part * LANES, k, &self.columns[(part * width + k) * LANES])
            leaders[part].score, leaders[part].place = splat(-INFINITY), splat(-1)
        for first from 0 <= first < self.count by WINDOW:
            self.contest(item, lanes, first, noise + first * CHUNK, leaders)
        for part in range(PARTS):
            vstore(places + part * LANES, leaders[part].place)
        for s in range(size):
            if places[s] >= 0:
                others[s] = self.candidates[<Py_ssize_t>places[s]]

    cdef inline void strike(self, const int32_t* users, int32_t slot, Py_ssize_t size,
                            uint32_t* struck) noexcept nogil:
        """For each user, a bit for each candidate of the window at `slot` that is out."""
        cdef Known known = self.sampler.known
        cdef Py_ssize_t s, unwrapped = known.first_slot + self.sampler.block.slots - slot
        for s in range(CHUNK):
            struck[s] = known_from(&known, users[s], slot) if self.sampler.checked else 0
        if self.sampler.checked and unwrapped < size:
            for s in range(CHUNK):
                struck[s] &= (1U << unwrapped) - 1
                struck[s] |= known_from(&known, users[s], known.first_slot) << unwrapped
        for s in range(CHUNK):
            struck[s] |= <uint32_t>(~0ULL << size)

    cdef inline void contest(self, Side* item, const int32_t* users, Py_ssize_t first,
                             const float* noise, Leader* leaders) noexcept nogil:
        """Score one window for CHUNK users."""
        cdef const int32_t* slots = &self.candidates[first]
        cdef Py_ssize_t at, c, part, size = self.window_size(first)
        cdef uint32_t struck[CHUNK]
        cdef const float* rows[RIVALS]
        cdef vec scores[RIVALS * PARTS]
        cdef vec score
        cdef Leader* leader
        self.strike(users, slots[0], size, struck)
        for at from 0 <= at < size by RIVALS:
            for c in range(RIVALS):
                rows[c] = item.rows + self.width * slots[at + c]
                for part in range(PARTS):
                    scores[c * PARTS + part] = vadd(splat(item.bias[slots[at + c]]),
                                                    vload(noise + (at + c) * CHUNK + part * LANES))
            score_rivals(&self.columns[0], rows, self.width, scores)
            for c in range(RIVALS):
                for part in range(PARTS):
                    leader = leaders + part
                    score = if_bit(vload(<float*>struck + part * LANES), at + c, splat(-INFINITY),
                                   scores[c * PARTS + part])
                    leader.place = if_greater(score, leader.score, splat(first + at + c), leader.place)
                    leader.score = vmax(score, leader.score)
