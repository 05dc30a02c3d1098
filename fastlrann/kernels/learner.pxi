# One thread's share of an epoch of matrix factorization: sample, choose negatives, take steps.

cdef Side make_side(float[:, ::1] rows, float[::1] bias, Adam adam, const uint8_t[::1] free):
    cdef Side side = Side(&rows[0, 0], &bias[0], &rows[0, 0], &bias[0], 1, NULL)
    if adam is not None:
        side.target, side.bias_target, side.spread = <float*>adam.state, adam.bias_state, 3
    if free is not None:
        side.free = &free[0]
    return side


@cython.final
cdef class Learner:
    cdef readonly Sampler sampler
    cdef object arrays
    cdef Batch batch
    cdef Adam user_adam, item_adam
    cdef Py_ssize_t width, batch_size
    cdef Objective objective
    cdef bint adam, direct
    cdef float[::1] columns, scores, noise
    cdef int32_t[:, ::1] candidates  # this chunk's, and the next one's

    def __init__(self, Sampler sampler, users, items, Py_ssize_t batch_size, Objective objective,
                 float temperature):
        """`users` and `items` are (rows, bias, Adam or None, free or None); item bias is by slot."""
        self.sampler, self.batch_size, self.objective = sampler, batch_size, objective
        self.width = users[0].shape[1]
        self.user_adam, self.item_adam, self.adam = users[2], items[2], users[2] is not None
        self.direct = not self.adam and users[3] is None
        self.columns = aligned_zeros(self.width * LANES)
        self.scores = aligned_zeros((sampler.negatives + 4) * CHUNK)
        count = NOISE + len(self.scores) if temperature else len(self.scores)
        self.noise = np.float32(np.random.default_rng(0).gumbel(0, temperature, count))
        self.candidates = aligned_zeros((2, sampler.negatives + 4), np.int32)
        cdef float[:, ::1] saved = aligned_zeros((batch_size + CHUNK + 1, 3 * self.width))
        cdef float[:, ::1] each = aligned_zeros((4, (batch_size // CHUNK + 1) * CHUNK))
        self.arrays = users, items, saved, each
        self.batch = Batch(
            make_side(users[0], users[1], users[2], users[3]),
            make_side(items[0], items[1], items[2], items[3]),
            NULL, NULL, NULL, NULL, NULL, NULL,
            &saved[1, 0], &each[0, 0], &each[1, 0], &each[2, 0], &each[3, 0], &saved[0, 0],
        )

    def run(self, float lr, Py_ssize_t budget):
        """Train on whole runs until `budget` samples are done. False once the epoch is over."""
        cdef bint more = True
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            while budget > 0:
                more = self.sampler.advance()
                if not more:
                    break
                if self.sampler.fresh and self.sampler.block.round == 0:
                    self.shrink_items(exp(-lr * self.objective.catalogue_l2))
                if self.sampler.size and self.sampler.pairwise:
                    self.dispatch(lr, True)
                elif self.sampler.size:
                    self.dispatch(lr, False)
                budget -= self.sampler.size + 1
            restore_denormals(mode)
        return more

    cdef void shrink_items(self, float keep) noexcept nogil:
        """Decay the block's items, each of which is in one block of the first round."""
        cdef const int32_t* items = &self.sampler.schedule.pool[0] + self.sampler.block.first_slot
        cdef Side side = self.batch.item
        cdef Py_ssize_t n, k, width = self.width
        cdef float* row
        for n in range(self.sampler.block.slots if keep < 1 else 0):
            if not side.free or side.free[items[n]]:
                row = side.rows + width * items[n]
                for k from 0 <= k < width by LANES:
                    vstore(row + k, vmul(splat(keep), vload(row + k)))

    cdef inline void dispatch(self, float lr, bint pairwise) noexcept nogil:
        """Give short rows a copy of the loop with their width built in."""
        if not self.direct:
            self.train(lr, self.width, pairwise, False)
        elif self.width == 16:
            self.train(lr, 16, pairwise, True)
        elif self.width == 32:
            self.train(lr, 32, pairwise, True)
        elif self.width == 64:
            self.train(lr, 64, pairwise, True)
        else:
            self.train(lr, self.width, pairwise, True)

    cdef inline void train(self, float lr, Py_ssize_t width, bint pairwise,
                           bint direct) noexcept nogil:
        cdef Batch batch = self.batch  # local copies stay in registers
        cdef Objective objective = self.objective
        cdef Py_ssize_t first = 0, size, done, chunk
        cdef bint hard = pairwise and self.sampler.negatives > 1, adam = not direct and self.adam
        cdef vec sums[2]
        sums[0] = sums[1] = splat(0)
        if hard:
            self.draw_candidates()
        while first < self.sampler.size:
            size = min(self.batch_size, self.sampler.size - first)
            batch.users, batch.values = &self.sampler.users[first], &self.sampler.values[first]
            batch.items, batch.slots = &self.sampler.items[first], &self.sampler.slots[first]
            batch.others = &self.sampler.others[first]
            batch.other_slots = &self.sampler.other_slots[first]
            for done from 0 <= done < size by CHUNK:
                chunk = min(<Py_ssize_t>CHUNK, size - done)
                if adam:
                    self.catch_up(first + done, chunk, hard)
                if hard:
                    self.harden(first + done, chunk)
                forward(&batch, done, chunk, width, pairwise, &objective, sums)
            if adam:
                backward(&batch, size, width, pairwise, False, -1.0 / size, &objective)
                self.user_adam.tick()
                self.item_adam.tick()
            else:
                backward(&batch, size, width, pairwise, direct, lr, &objective)
            first += size
        self.sampler.schedule.sums[self.sampler.block.user_group, 0] += total(sums[0])
        self.sampler.schedule.sums[self.sampler.block.user_group, 1] += total(sums[1])

    cdef void catch_up(self, Py_ssize_t first, Py_ssize_t size, bint hard) noexcept nogil:
        """Under Adam there is one group, whose slots are the items themselves."""
        cdef Py_ssize_t s
        for s in range(first, first + size):
            self.user_adam.catch_up(self.sampler.users[s])
            self.item_adam.catch_up(self.sampler.items[s])
            self.item_adam.expect(self.sampler.items[s + AHEAD])
            if self.sampler.pairwise:
                self.item_adam.catch_up(self.sampler.others[s])
                self.item_adam.expect(self.sampler.others[s + AHEAD])
        for s in range(self.sampler.negatives if hard else 0):
            self.item_adam.catch_up(self.candidates[1, s])

    cdef void draw_candidates(self) noexcept nogil:
        """Move on to the candidates drawn last time, and prefetch new ones."""
        cdef Block* block = &self.sampler.block
        cdef const int32_t* pool = &self.sampler.schedule.pool[0]
        cdef Py_ssize_t c
        cdef int32_t slot
        for c in range((self.sampler.negatives + 3) // 4 * 4):  # scored in fours
            slot = block.first_slot + below(random_bits(&block.stream), block.slots)
            self.candidates[0, c], self.candidates[1, c] = self.candidates[1, c], slot
            prefetch_row(self.batch.item.rows + self.width * pool[slot], self.width)

    cdef void harden(self, Py_ssize_t first, Py_ssize_t size) noexcept nogil:
        """Choose the negatives of one chunk."""
        cdef const int32_t* users = &self.sampler.users[first]
        cdef const int32_t* candidates = &self.candidates[0, 0]
        cdef const int32_t* pool = &self.sampler.schedule.pool[0]
        cdef Side user = self.batch.user, item = self.batch.item
        cdef Py_ssize_t part, four, c, k, width = self.width, count = self.sampler.negatives
        cdef const float* rows[CHUNK]
        cdef float bias[4]
        cdef const float* noise = &self.noise[below(random_bits(&self.sampler.block.stream),
                                                    self.noise.shape[0] - self.scores.shape[0])]
        self.draw_candidates()
        for part from 0 <= part < size by LANES:
            for c in range(LANES):  # lanes past the end repeat a user, whose row no other thread has
                rows[c] = user.rows + width * users[min(part + c, size - 1)]
            for k from 0 <= k < width by LANES:
                transpose(rows, k, &self.columns[k * LANES])
            for four in range(0, count, 4):
                for c in range(4):
                    rows[c] = item.rows + width * pool[candidates[four + c]]
                    bias[c] = item.bias[candidates[four + c]]
                score_four(&self.columns[0], rows, bias, width, noise + four * CHUNK + part,
                           &self.scores[four * CHUNK + part])
        pick_hardest(&self.sampler.known, users, size, candidates, &self.scores[0], count,
                     &self.sampler.other_slots[first])
        look_up(pool, &self.sampler.other_slots[first], &self.sampler.others[first], size)
