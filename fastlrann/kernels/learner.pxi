# One thread's share of an epoch of matrix factorization: sample, choose negatives, take steps.

cdef Side make_side(tuple parts):
    cdef float[:, ::1] rows = parts[0]
    cdef float[::1] bias = parts[1]
    cdef Adam adam = parts[2]
    cdef const uint8_t[::1] free = parts[3]
    cdef Side side = Side(&rows[0, 0], &bias[0], NULL, NULL, NULL, NULL)
    if adam is not None:
        side.state, side.bias_state = <float*>adam.state, adam.bias_state
    if free is not None:
        side.free = &free[0]
    return side


@cython.final
cdef class Learner:
    cdef readonly Sampler sampler
    cdef object arrays
    cdef Batch batch
    cdef Side copies[2]  # of the items: a deal moves them from one to the other
    cdef Adam user_adam, item_adam
    cdef Py_ssize_t width, batch_size
    cdef Objective objective
    cdef Update update
    cdef HardNegatives hard

    def __init__(self, Sampler sampler, users, items, Py_ssize_t batch_size, dict terms,
                 HardNegatives hard, size_t loss_address, loss_table):
        """`users` is (rows, bias, Adam or None, free or None). `items` lists such copies."""
        self.sampler, self.batch_size = sampler, batch_size
        self.objective = Objective(
            terms["logistic"], own_loss(loss_address, loss_table), terms["offset"], terms["user_l2"],
            terms["item_l2"], terms["other_l2"], terms["bias_l2"], terms["catalogue_l2"])
        self.width, self.hard = users[0].shape[1], hard
        self.user_adam, self.item_adam = users[2], items[0][2]
        self.update = ADAM if users[2] is not None else SGD if users[3] is None else MASKED_SGD
        cdef float[::1] steps = aligned_zeros(batch_size + CHUNK), discard = aligned_zeros(self.width)
        # Many samples share a hard negative. Were each to see the earlier ones' steps on it, their
        # users would pull each other along, and grow without end.
        cdef float[::1] held = aligned_zeros(1 + (hard is not None) * batch_size * self.width)
        self.arrays = users, items, steps, discard, held, loss_table
        for copy in range(2):
            self.copies[copy] = make_side(items[copy % len(items)])
            self.copies[copy].numbers = &sampler.schedule.pool[0]
        self.batch = Batch(make_side(users), self.copies[0], NULL, NULL, NULL, NULL, &steps[0],
                           NULL, &discard[0])
        if hard is not None:
            self.batch.held = &held[0]

    def run(self, Py_ssize_t budget):
        """Train on whole runs until `budget` samples are done. False once the epoch is over."""
        cdef unsigned mode
        with nogil:
            mode = flush_denormals()
            while budget > 0:
                if not self.sampler.advance():
                    break
                self.batch.item = self.copies[self.sampler.schedule.copy]
                if self.sampler.fresh and self.sampler.block.round == 0:
                    self.prepare_items(exp(-self.sampler.schedule.lr * self.objective.catalogue_l2))
                if self.sampler.size and self.sampler.pairwise:
                    self.by_update(True)
                elif self.sampler.size:
                    self.by_update(False)
                budget -= self.sampler.size + 1
            restore_denormals(mode)
        return budget <= 0 or not self.sampler.schedule.finished()

    cdef void prepare_items(self, float keep) noexcept nogil:
        """In the first round, move the block's items to their newly dealt slots, and decay them."""
        cdef bint moving = self.sampler.schedule.dealt
        cdef const int32_t* origin = &self.sampler.schedule.origin[0]
        cdef Side new = self.batch.item, old = self.copies[self.sampler.schedule.copy != moving]
        cdef Py_ssize_t slot, source, k, width = self.width, first = self.sampler.block.first_slot
        cdef bint free
        cdef vec share, row
        for slot in range(first, first + (self.sampler.block.slots if moving or keep < 1 else 0)):
            source = origin[slot] if moving else slot
            free = not new.free or new.free[new.numbers[slot]]
            if not (free or moving):
                continue
            share = splat(keep if free else 1)
            new.bias[slot] = old.bias[source]
            for k from 0 <= k < width by LANES:
                row = vload(old.rows + width * source + k)
                vstore(new.rows + width * slot + k, vmul(share, row))

    cdef inline void by_update(self, bint pairwise) noexcept nogil:
        if self.update == SGD:
            self.by_width(pairwise, SGD)
        elif self.update == ADAM:
            self.by_width(pairwise, ADAM)
        else:
            self.train(self.width, pairwise, MASKED_SGD)

    cdef inline void by_width(self, bint pairwise, Update update) noexcept nogil:
        """Give short rows a copy of the loop with their width built in."""
        if self.width == 16:
            self.train(16, pairwise, update)
        elif self.width == 32:
            self.train(32, pairwise, update)
        elif self.width == 64:
            self.train(64, pairwise, update)
        else:
            self.train(self.width, pairwise, update)

    cdef inline void train(self, Py_ssize_t width, bint pairwise, Update update) noexcept nogil:
        cdef Batch batch = self.batch  # local copies stay in registers
        cdef Objective objective = self.objective
        cdef Py_ssize_t first = 0, size, done, chunk
        cdef float rate
        cdef vec sums[2]
        sums[0] = sums[1] = splat(0)
        while first < self.sampler.size:
            size = min(self.batch_size, self.sampler.size - first)
            batch.users, batch.values = &self.sampler.users[first], &self.sampler.values[first]
            batch.items, batch.others = &self.sampler.items[first], &self.sampler.others[first]
            # Adam collects the mean gradient.
            rate = -1.0 / size if update == ADAM else self.sampler.schedule.lr
            if update == ADAM:
                self.catch_up(first, size)
            for done from 0 <= done < size by CHUNK:
                chunk = min(<Py_ssize_t>CHUNK, size - done)
                if pairwise and self.hard is not None:
                    self.harden(first + done, chunk, batch.held + done * width, width)
                forward(&batch, done, chunk, width, pairwise, update, rate, &objective, sums)
            backward(&batch, size, width, pairwise, update, rate, &objective)
            if update == ADAM:
                self.user_adam.tick()
                self.item_adam.tick()
            first += size
        self.sampler.schedule.sums[self.sampler.block.staying, 0] += total(sums[0])
        self.sampler.schedule.sums[self.sampler.block.staying, 1] += total(sums[1])

    cdef void catch_up(self, Py_ssize_t first, Py_ssize_t size) noexcept nogil:
        self.user_adam.catch_up(&self.sampler.users[first], size)
        self.item_adam.catch_up(&self.sampler.items[first], size)
        if self.sampler.pairwise:
            self.item_adam.catch_up(&self.sampler.others[first], size)

    cdef inline void harden(self, Py_ssize_t first, Py_ssize_t size, float* held,
                            Py_ssize_t width) noexcept nogil:
        cdef Py_ssize_t s, k
        cdef const float* row
        self.hard.draw()
        if self.update == ADAM:
            self.item_adam.catch_up(&self.hard.candidates[0], self.hard.count)
        self.hard.pick(&self.batch.user, &self.batch.item, &self.sampler.users[first], size,
                       &self.sampler.others[first])
        for s in range(size):
            row = self.batch.item.rows + width * self.sampler.others[first + s]
            for k from 0 <= k < width by LANES:
                vstore(held + s * width + k, vload(row + k))
