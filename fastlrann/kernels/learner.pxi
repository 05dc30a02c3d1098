# Minibatch gradients of matrix factorization, for BPR and BCE, applied by SGD or handed to Adam.
#
# Both losses are functions of a margin: the positive's score less the negative's, or the score
# times its label.

cdef struct Side:
    # Where one side's gradients go: into the rows themselves for SGD, into Adam's state otherwise.
    float* rows
    float* bias
    float* target
    float* bias_target
    Py_ssize_t spread    # how many times further apart the targets lie than the rows
    const uint8_t* free  # which rows may move; NULL for all


cdef Side make_side(float[:, ::1] rows, float[::1] bias, Adam adam, const uint8_t[::1] free):
    cdef Side side = Side(&rows[0, 0], &bias[0], &rows[0, 0], &bias[0], 1, NULL)
    if adam is not None:
        side.target, side.bias_target, side.spread = <float*>adam.state, adam.bias_state, 3
    if free is not None:
        side.free = &free[0]
    return side


cdef inline void prefetch_row(const float* row, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t line
    for line in range(width // LINE):
        prefetch(row + line * LINE)


@cython.final
cdef class Learner:
    """One thread's share of an epoch."""

    cdef readonly Sampler sampler
    cdef object arrays
    cdef Side user, item
    cdef Adam user_adam, item_adam
    cdef Py_ssize_t width, batch
    cdef bint logistic, adam
    cdef float l2, bias_l2
    cdef float[::1] saved    # the batch's rows as they were before the step: user, item, negative
    cdef float[:, ::1] each  # for each sample: the loss's slope, then those rows' biases
    cdef float[::1] columns, scores, discard
    cdef int32_t[::1] candidates

    def __init__(self, Sampler sampler, users, items, Py_ssize_t batch, bint logistic, float l2,
                 float bias_l2):
        """`users` and `items` are (rows, bias, Adam or None, free or None); item bias is by slot."""
        self.sampler, self.arrays, self.logistic = sampler, (users, items), logistic
        self.user = make_side(users[0], users[1], users[2], users[3])
        self.item = make_side(items[0], items[1], items[2], items[3])
        self.user_adam, self.item_adam, self.adam = users[2], items[2], users[2] is not None
        self.width, self.batch = users[0].shape[1], min(batch, len(sampler.users))
        self.l2, self.bias_l2 = l2, bias_l2
        self.saved = aligned_zeros((self.batch + CHUNK) * 3 * self.width)
        self.each = aligned_zeros((4, (self.batch // CHUNK + 1) * CHUNK))
        self.columns, self.discard = aligned_zeros((2, self.width * LANES))
        self.scores = aligned_zeros((sampler.negatives + 4) * CHUNK)
        self.candidates = aligned_zeros(sampler.negatives + 4, np.int32)

    def run(self, float lr, Py_ssize_t budget):
        """Train on whole runs until `budget` samples are done. False once the epoch is over."""
        cdef bint more = True
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            while more and budget > 0:
                more = self.sampler.advance()
                if more:
                    self.train_run(lr)
                    budget -= self.sampler.size + 1
            restore_denormals(mode)
        return more

    cdef void train_run(self, float lr) noexcept nogil:
        cdef Py_ssize_t first = 0, size, done
        cdef vec sums[2]
        sums[0] = sums[1] = splat(0)
        while first < self.sampler.size:
            size = min(self.batch, self.sampler.size - first)
            for done from 0 <= done < size by CHUNK:
                self.forward(first + done, done, min(<Py_ssize_t>CHUNK, size - done), sums)
            if self.adam:
                self.backward(first, size, -1.0 / size, 0, 0)
                self.user_adam.tick()
                self.item_adam.tick()
            else:
                self.backward(first, size, lr, lr * self.l2, lr * self.bias_l2)
            first += size
        self.sampler.schedule.sums[self.sampler.block.user_group, 0] += total(sums[0])
        self.sampler.schedule.sums[self.sampler.block.user_group, 1] += total(sums[1])

    cdef void harden(self, Py_ssize_t first, Py_ssize_t size, float* saved) noexcept nogil:
        """Choose the negatives of a chunk whose users' rows are in `saved`."""
        cdef const int32_t* pool = &self.sampler.schedule.pool[0]
        cdef int32_t* candidates = &self.candidates[0]
        cdef Py_ssize_t part, four, c, k, width = self.width, count = self.sampler.negatives
        cdef const float* rows[4]
        cdef float bias[4]
        for part in range(CHUNK // LANES):
            for k in range(width // LANES):
                transpose(saved + part * LANES * 3 * width + k * LANES, 3 * width,
                          &self.columns[k * LANES * LANES])
            for four in range(0, count, 4):
                for c in range(4):
                    rows[c] = self.item.rows + width * pool[candidates[four + c]]
                    bias[c] = self.item.bias[candidates[four + c]]
                score_four(&self.columns[0], rows, bias, width,
                           &self.scores[four * CHUNK + part * LANES])
        pick_hardest(&self.sampler.known, &self.sampler.users[first], size, candidates,
                     &self.scores[0], count, &self.sampler.others[first])

    cdef void draw_candidates(self) noexcept nogil:
        cdef Block* block = &self.sampler.block
        cdef Py_ssize_t c
        cdef int32_t slot
        for c in range(self.sampler.negatives):
            slot = block.first_slot + below(random_bits(&block.stream), block.slots)
            self.candidates[c] = slot
            prefetch_row(self.item.rows + self.width * self.sampler.schedule.pool[slot], self.width)
            if self.adam:
                self.item_adam.catch_up(slot)
        for c in range(self.sampler.negatives, self.candidates.shape[0]):
            self.candidates[c] = self.candidates[0]  # scored to fill a four, never chosen

    cdef void forward(self, Py_ssize_t first, Py_ssize_t done, Py_ssize_t size,
                      vec* sums) noexcept nogil:
        """Save a chunk's rows, and find its slopes. `done` samples of the batch precede it."""
        cdef const int32_t* users = &self.sampler.users[first]
        cdef const int32_t* slots = &self.sampler.slots[first]
        cdef const int32_t* others = &self.sampler.others[first]
        cdef const int32_t* pool = &self.sampler.schedule.pool[0]
        cdef Side user = self.user, item = self.item
        cdef Py_ssize_t s, k, width = self.width
        cdef bint pairwise = self.sampler.pairwise
        cdef bint hard = pairwise and self.sampler.negatives > 1
        cdef float* saved = &self.saved[done * 3 * width]
        cdef float* user_bias = &self.each[1, done]
        cdef float* item_bias = &self.each[2, done]
        cdef float* other_bias = &self.each[3, done]
        cdef const float* u
        cdef const float* i
        cdef const float* j
        cdef vec dots[CHUNK]
        cdef vec dot, a, b, c
        if self.adam:
            for s in range(size):
                self.user_adam.catch_up(users[s])
                self.item_adam.catch_up(slots[s])
                if pairwise:
                    self.item_adam.catch_up(others[s])
        if hard:
            self.draw_candidates()
            for s in range(size):
                u = user.rows + width * users[s]
                for k from 0 <= k < width by LANES:
                    vstore(saved + s * 3 * width + k, vload(u + k))
            self.harden(first, size, saved)
        for s in range(size):
            u = user.rows + width * users[s]
            i = item.rows + width * pool[slots[s]]
            prefetch_row(user.rows + width * users[s + CHUNK], width)
            prefetch_row(item.rows + width * pool[slots[s + CHUNK]], width)
            item_bias[s] = item.bias[slots[s]]
            dot = splat(0)
            if pairwise:
                j = item.rows + width * pool[others[s]]
                if not hard:
                    prefetch_row(item.rows + width * pool[others[s + CHUNK]], width)
                other_bias[s] = item.bias[others[s]]
                for k from 0 <= k < width by LANES:
                    a, b, c = vload(u + k), vload(i + k), vload(j + k)
                    dot = mul_add(a, vsub(b, c), dot)
                    vstore(saved + k, a)
                    vstore(saved + width + k, b)
                    vstore(saved + 2 * width + k, c)
            else:
                user_bias[s] = user.bias[users[s]]
                for k from 0 <= k < width by LANES:
                    a, b = vload(u + k), vload(i + k)
                    dot = mul_add(a, b, dot)
                    vstore(saved + k, a)
                    vstore(saved + width + k, b)
            dots[s] = dot
            saved += 3 * width
        for s in range(size, CHUNK):
            dots[s] = splat(0)
        for s from 0 <= s < size by LANES:
            a = vsub(vadd(vload(item_bias + s), vload(user_bias + s)), vload(other_bias + s))
            b = if_greater(splat(size - s), vload(LANE_NUMBERS),
                           vload(&self.sampler.values[first + s]), splat(0))
            vstore(&self.each[0, done + s],
                   loss_slopes(vadd(totals(dots + s), a), b, self.logistic, sums))

    cdef void backward(self, Py_ssize_t first, Py_ssize_t size, float rate, float decay,
                       float bias_decay) noexcept nogil:
        """Add `rate` times the descent direction to the targets, less the decay."""
        cdef const int32_t* users = &self.sampler.users[first]
        cdef const int32_t* slots = &self.sampler.slots[first]
        cdef const int32_t* others = &self.sampler.others[first]
        cdef const int32_t* pool = &self.sampler.schedule.pool[0]
        cdef Side user = self.user, item = self.item
        cdef Py_ssize_t s, k, width = self.width, stride = self.each.shape[1]
        cdef bint pairwise = self.sampler.pairwise
        cdef const float* saved = &self.saved[0]
        cdef const float* each = &self.each[0, 0]
        cdef float* discard = &self.discard[0]
        cdef float* u
        cdef float* i
        cdef float* j
        cdef float step
        cdef vec a, b, c, pull, shrink = splat(-decay)
        for s in range(size):
            step = rate * each[s]
            pull = splat(step)
            u = aim(&user, users[s], users[s], width, discard,
                    0 if pairwise else step - bias_decay * each[stride + s], not pairwise)
            i = aim(&item, pool[slots[s]], slots[s], width, discard,
                    step - bias_decay * each[2 * stride + s], True)
            if pairwise:
                j = aim(&item, pool[others[s]], others[s], width, discard,
                        -step - bias_decay * each[3 * stride + s], True)
                for k from 0 <= k < width by LANES:
                    a, b, c = vload(saved + k), vload(saved + width + k), vload(saved + 2 * width + k)
                    vstore(u + k, mul_add(pull, vsub(b, c), mul_add(shrink, a, vload(u + k))))
                    vstore(i + k, mul_add(pull, a, mul_add(shrink, b, vload(i + k))))
                    vstore(j + k, mul_add(splat(-step), a, mul_add(shrink, c, vload(j + k))))
            else:
                for k from 0 <= k < width by LANES:
                    a, b = vload(saved + k), vload(saved + width + k)
                    vstore(u + k, mul_add(pull, b, mul_add(shrink, a, vload(u + k))))
                    vstore(i + k, mul_add(pull, a, mul_add(shrink, b, vload(i + k))))
            saved += 3 * width


cdef inline float* aim(Side* side, Py_ssize_t row, Py_ssize_t slot, Py_ssize_t width,
                       float* discard, float bias_step, bint biased) noexcept nogil:
    """Move a row's bias, and say where the gradient of its factors goes."""
    if side.free and not side.free[row]:
        return discard
    if biased:
        side.bias_target[slot * side.spread] += bias_step
    return side.target + row * side.spread * width


cdef float[16] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]


cdef inline vec loss_slopes(vec score, vec value, bint logistic, vec* sums) noexcept nogil:
    """Minus the derivative of each weighted loss by its score. Adds loss and weight to `sums`."""
    cdef vec zero = splat(0), one = splat(1)
    cdef vec margin = if_greater(value, zero, score, vsub(zero, score))
    cdef vec weight = vmax(value, vsub(zero, value))
    cdef vec deficit = vmax(zero, vsub(zero, margin))
    cdef vec small = exp_negative(if_greater(margin, zero, vsub(zero, margin), margin))
    cdef vec large = vdiv(one, vadd(one, small))
    cdef vec wrong = if_greater(margin, zero, vmul(small, large), large)  # sigmoid(-margin)
    sums[1] = vadd(sums[1], weight)
    if logistic:
        sums[0] = mul_add(weight, vadd(deficit, log_one_plus(small)), sums[0])
        return vmul(value, wrong)
    sums[0] = mul_add(weight, wrong, sums[0])
    return vmul(value, vmul(small, vmul(large, large)))
