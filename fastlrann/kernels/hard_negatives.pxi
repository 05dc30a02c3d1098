# Hard negatives. CHUNK neighbouring samples share their candidates, so scoring them is a small
# matrix product with one sample in each lane. Adding Gumbel noise before taking the highest score
# draws the negative from a softmax over the candidates.
#
# Candidates come in windows of consecutive slots, which the deals keep random. One read of the
# filter then says which of a whole window a user knows.

cdef enum:
    WINDOW = 32
    NOISE = 4096  # places in a table of noise at which a chunk may start reading


cdef struct Leader:
    vec score, place  # in each lane, the best candidate so far


cdef inline void score_four(const float* columns, const float** rows, Py_ssize_t width,
                            vec* scores) noexcept nogil:
    """Add four rows' products with LANES users, whose factors are transposed in `columns`."""
    cdef vec odd[4]
    cdef vec first, second
    cdef Py_ssize_t c, k
    for c in range(4):
        odd[c] = splat(0)
    for k in range(0, width, 2):
        first, second = vload(columns + k * LANES), vload(columns + (k + 1) * LANES)
        for c in range(4):
            scores[c] = mul_add(first, splat(rows[c][k]), scores[c])
            odd[c] = mul_add(second, splat(rows[c][k + 1]), odd[c])
    for c in range(4):
        scores[c] = vadd(scores[c], odd[c])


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
        self.columns = aligned_zeros(width * LANES)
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
        cdef const float* rows[LANES]
        cdef int32_t lanes[LANES]
        cdef float places[LANES]
        cdef Leader leader
        cdef Py_ssize_t part, first, s, k
        for part from 0 <= part < size by LANES:
            for s in range(LANES):  # lanes past the end repeat a user, whose row no other thread has
                lanes[s] = users[min(part + s, size - 1)]
                rows[s] = user.rows + self.width * lanes[s]
            for k from 0 <= k < self.width by LANES:
                transpose(rows, k, &self.columns[k * LANES])
            leader.score, leader.place = splat(-INFINITY), splat(-1)
            for first from 0 <= first < self.count by WINDOW:
                self.contest(item, lanes, first, noise + first * CHUNK + part, &leader)
            vstore(places, leader.place)
            for s in range(min(<Py_ssize_t>LANES, size - part)):
                if places[s] >= 0:
                    others[part + s] = self.candidates[<Py_ssize_t>places[s]]

    cdef inline void contest(self, Side* item, const int32_t* users, Py_ssize_t first,
                             const float* noise, Leader* leader) noexcept nogil:
        """Score one window for LANES users."""
        cdef const int32_t* slots = &self.candidates[first]
        cdef Py_ssize_t s, four, c, size = self.window_size(first)
        cdef uint32_t struck[LANES]  # a bit for each candidate that is out
        cdef const float* rows[4]
        cdef vec scores[4]
        cdef vec score, place
        cdef Known known = self.sampler.known
        cdef Py_ssize_t unwrapped = known.first_slot + self.sampler.block.slots - slots[0]
        for s in range(LANES):
            struck[s] = known_from(&known, users[s], slots[0]) if self.sampler.checked else 0
        if self.sampler.checked and unwrapped < size:
            for s in range(LANES):
                struck[s] &= (1U << unwrapped) - 1
                struck[s] |= known_from(&known, users[s], known.first_slot) << unwrapped
        for s in range(LANES):
            struck[s] |= <uint32_t>(~0ULL << size)
        for four in range(0, size, 4):
            for c in range(4):
                rows[c] = item.rows + self.width * slots[four + c]
                scores[c] = vadd(splat(item.bias[slots[four + c]]), vload(noise + (four + c) * CHUNK))
            score_four(&self.columns[0], rows, self.width, scores)
            for c in range(4):
                score = if_bit(vload(<float*>struck), four + c, splat(-INFINITY), scores[c])
                place = splat(first + four + c)
                leader.place = if_greater(score, leader.score, place, leader.place)
                leader.score = vmax(score, leader.score)
