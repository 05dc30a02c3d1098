# Minibatch gradients of matrix factorization, for BPR and BCE.
#
# Both losses are functions of a margin: the positive's score less the negative's, or the score
# times its label. Callers pass `width`, `pairwise` and `direct` as constants where they can.

cdef struct Side:
    float* rows
    float* bias
    float* target        # where gradients go: the rows themselves for SGD, or Adam's state
    float* bias_target
    Py_ssize_t spread    # how many times further apart the targets lie than the rows
    const uint8_t* free  # which rows may move; NULL for all


cdef struct Objective:
    bint logistic        # -log sigmoid(margin), or else 1 - sigmoid(margin)
    float offset         # taken off each margin
    float user_l2, item_l2, other_l2, bias_l2  # for each sample
    float catalogue_l2   # for each item, once an epoch


cdef struct Batch:
    Side user, item
    const int32_t* users
    const int32_t* items
    const int32_t* others
    const int32_t* slots  # of the items and of the others, which is how their biases are kept
    const int32_t* other_slots
    const float* values
    # Each sample's parameters from before the step, so that a repeated row gets its summed gradient.
    float* saved         # the rows: user, item, negative
    float* user_bias
    float* item_bias
    float* other_bias
    float* slopes
    float* discard       # takes the gradients of rows that may not move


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


cdef inline void forward(Batch* batch, Py_ssize_t first, Py_ssize_t size, Py_ssize_t width,
                         bint pairwise, Objective* objective, vec* sums) noexcept nogil:
    """Save the rows of up to CHUNK samples, and find their slopes."""
    cdef float* saved = batch.saved + first * 3 * width
    cdef const float* u
    cdef const float* i
    cdef const float* j
    cdef vec dots[CHUNK]
    cdef vec dot, a, b, c
    cdef Py_ssize_t s, k
    for s in range(first, first + size):
        u = batch.user.rows + width * batch.users[s]
        i = batch.item.rows + width * batch.items[s]
        prefetch_row(batch.user.rows + width * batch.users[s + AHEAD], width)
        prefetch_row(batch.item.rows + width * batch.items[s + AHEAD], width)
        batch.item_bias[s] = batch.item.bias[batch.slots[s]]
        if pairwise:
            j = batch.item.rows + width * batch.others[s]
            prefetch_row(batch.item.rows + width * batch.others[s + AHEAD], width)
            batch.other_bias[s] = batch.item.bias[batch.other_slots[s]]
        else:
            batch.user_bias[s] = batch.user.bias[batch.users[s]]
        dot = splat(0)
        for k from 0 <= k < width by LANES:
            a, b = vload(u + k), vload(i + k)
            vstore(saved + k, a)
            vstore(saved + width + k, b)
            if pairwise:
                c = vload(j + k)
                vstore(saved + 2 * width + k, c)
                b = vsub(b, c)
            dot = mul_add(a, b, dot)
        dots[s - first] = dot
        saved += 3 * width
    for s in range(size, CHUNK):
        dots[s] = splat(0)
    for s from 0 <= s < CHUNK by LANES:
        k = first + s
        if pairwise:
            a = vsub(vload(batch.item_bias + k), vload(batch.other_bias + k))
            a = vsub(a, splat(objective.offset))
        else:
            a = vadd(vload(batch.item_bias + k), vload(batch.user_bias + k))
        b = if_greater(splat(size - s), vload(LANE_NUMBERS), vload(batch.values + k), splat(0))
        a = vadd(totals(dots + s), a)
        vstore(batch.slopes + k, loss_slopes(a, b, objective.logistic, sums))


cdef inline float* aim(Batch* batch, Side* side, Py_ssize_t row, Py_ssize_t slot, Py_ssize_t width,
                       bint direct, bint biased, float bias_step) noexcept nogil:
    """Move a row's bias, and say where the gradient of its factors goes."""
    if direct:
        if biased:
            side.bias[slot] += bias_step
        return side.rows + row * width
    if side.free and not side.free[row]:
        return batch.discard
    if biased:
        side.bias_target[slot * side.spread] += bias_step
    return side.target + row * side.spread * width


cdef inline void backward(Batch* batch, Py_ssize_t size, Py_ssize_t width, bint pairwise,
                          bint direct, float rate, Objective* objective) noexcept nogil:
    """Add `rate` times the descent direction to the targets."""
    cdef const float* saved = batch.saved
    cdef float* u
    cdef float* i
    cdef float* j
    cdef float step, bias_decay = rate * objective.bias_l2
    cdef vec shrink_u = splat(-rate * objective.user_l2), shrink_i = splat(-rate * objective.item_l2)
    cdef vec a, b, c, pull, shrink_j = splat(-rate * objective.other_l2)
    cdef Py_ssize_t s, k
    for s in range(size):
        step = rate * batch.slopes[s]
        pull = splat(step)
        u = aim(batch, &batch.user, batch.users[s], batch.users[s], width, direct, not pairwise,
                step - bias_decay * batch.user_bias[s])
        i = aim(batch, &batch.item, batch.items[s], batch.slots[s], width, direct, True,
                step - bias_decay * batch.item_bias[s])
        if pairwise:
            j = aim(batch, &batch.item, batch.others[s], batch.other_slots[s], width, direct,
                    True, -step - bias_decay * batch.other_bias[s])
        for k from 0 <= k < width by LANES:
            a, b = vload(saved + k), vload(saved + width + k)
            vstore(i + k, mul_add(pull, a, mul_add(shrink_i, b, vload(i + k))))
            if pairwise:
                c = vload(saved + 2 * width + k)
                vstore(j + k, mul_add(splat(-step), a, mul_add(shrink_j, c, vload(j + k))))
                b = vsub(b, c)
            vstore(u + k, mul_add(pull, b, mul_add(shrink_u, a, vload(u + k))))
        saved += 3 * width
