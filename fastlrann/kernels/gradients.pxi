# Minibatch gradients of matrix factorization, for BPR and BCE.
#
# Both losses are functions of a margin: the positive's score less the negative's, or the score
# times its label. Callers pass `width`, `pairwise` and `update` as constants where they can.

cdef enum:
    CHUNK = 16  # samples that share one vectorised sigmoid


cdef enum Update:
    SGD
    MASKED_SGD  # some rows may not move
    ADAM        # gradients wait in Adam's state, so the rows hold still during a batch


cdef struct Side:
    float* rows
    float* bias
    float* state            # Adam's, three values for each parameter
    float* bias_state
    const uint8_t* free     # which rows may move; NULL for all
    const int32_t* numbers  # each row's place in `free`, where that is not its own


cdef struct Objective:
    bint logistic        # -log sigmoid(margin), or else 1 - sigmoid(margin)
    float offset         # taken off each margin
    float user_l2, item_l2, other_l2, bias_l2  # for each sample
    float catalogue_l2   # for each item, once an epoch


cdef struct Batch:
    Side user, item
    const int32_t* users
    const int32_t* items  # slots, as are the negatives in `others`
    const int32_t* others
    const float* values
    # Each sample's parameters from before the step, so that a repeated row gets its summed gradient.
    float* saved         # the rows: user, item, negative
    float* item_bias     # first the bias, then its step
    float* second_bias   # the same for the negative, or else for the user
    float* steps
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
                         bint pairwise, Update update, float rate, Objective* objective,
                         vec* sums) noexcept nogil:
    """Find the steps of up to CHUNK samples, and save their rows if the steps will change them."""
    cdef float* saved = batch.saved + first * (2 + pairwise) * width
    cdef const float* u
    cdef const float* i
    cdef const float* j = NULL
    cdef vec dots[CHUNK]
    cdef vec dot, a, b, step, c = splat(0), decay = splat(-rate * objective.bias_l2)
    cdef Py_ssize_t s, k, ahead = min(<Py_ssize_t>AHEAD, 1 + 32 * AHEAD // width)
    for s in range(first, first + size):
        u = batch.user.rows + width * batch.users[s]
        i = batch.item.rows + width * batch.items[s]
        if update != ADAM:  # which has just read the rows
            prefetch_row(batch.user.rows + width * batch.users[s + ahead], width)
            prefetch_row(batch.item.rows + width * batch.items[s + ahead], width)
            if pairwise:
                prefetch_row(batch.item.rows + width * batch.others[s + ahead], width)
        batch.item_bias[s] = batch.item.bias[batch.items[s]]
        if pairwise:
            j = batch.item.rows + width * batch.others[s]
            batch.second_bias[s] = batch.item.bias[batch.others[s]]
        else:
            batch.second_bias[s] = batch.user.bias[batch.users[s]]
        dot = splat(0)
        for k from 0 <= k < width by LANES:
            a, b = vload(u + k), vload(i + k)
            if pairwise:
                c = vload(j + k)
            if update != ADAM:
                vstore(saved + k, a)
                vstore(saved + width + k, b)
                if pairwise:
                    vstore(saved + 2 * width + k, c)
            dot = mul_add(a, vsub(b, c) if pairwise else b, dot)
        dots[s - first] = dot
        saved += (2 + pairwise) * width
    if size < CHUNK:  # the loop alone compiles to a memset that is slow even when empty
        for s in range(size, CHUNK):
            dots[s] = dot
    for s from 0 <= s < CHUNK by LANES:
        k = first + s
        b, c = vload(batch.item_bias + k), vload(batch.second_bias + k)
        a = vsub(vsub(b, c), splat(objective.offset)) if pairwise else vadd(b, c)
        step = if_greater(splat(size - s), vload(LANE_NUMBERS), vload(batch.values + k), splat(0))
        step = loss_slopes(vadd(totals(dots + s), a), step, objective.logistic, sums)
        step = vmul(splat(rate), step)
        vstore(batch.steps + k, step)
        vstore(batch.item_bias + k, mul_add(decay, b, step))
        vstore(batch.second_bias + k, mul_add(decay, c, vsub(splat(0), step) if pairwise else step))


cdef inline float* aim(Batch* batch, Side* side, Py_ssize_t row, Py_ssize_t width, Update update,
                       bint biased, float bias_step) noexcept nogil:
    """Move a row's bias, and say where the gradient of its factors goes."""
    if update == ADAM:
        if biased:
            side.bias_state[3 * row] += bias_step
        return side.state + 3 * row * width
    if update == MASKED_SGD and not side.free[side.numbers[row] if side.numbers else row]:
        return batch.discard
    if biased:
        side.bias[row] += bias_step
    return side.rows + row * width


cdef inline void backward(Batch* batch, Py_ssize_t size, Py_ssize_t width, bint pairwise,
                          Update update, float rate, Objective* objective) noexcept nogil:
    """Add `rate` times the descent direction to the rows, or to their waiting gradients."""
    cdef const float* old_u
    cdef const float* old_i
    cdef const float* old_j
    cdef float* u
    cdef float* i
    cdef float* j = NULL
    cdef vec shrink_u = splat(-rate * objective.user_l2), shrink_i = splat(-rate * objective.item_l2)
    cdef vec a, b, c, pull, shrink_j = splat(-rate * objective.other_l2)
    cdef Py_ssize_t s, k, user, item, other
    for s in range(size):
        pull = splat(batch.steps[s])
        user, item, other = batch.users[s], batch.items[s], batch.others[s]
        if update == ADAM:
            old_u = batch.user.rows + width * user
            old_i, old_j = batch.item.rows + width * item, batch.item.rows + width * other
        else:
            old_u = batch.saved + s * (2 + pairwise) * width
            old_i, old_j = old_u + width, old_u + 2 * width
        u = aim(batch, &batch.user, user, width, update, not pairwise, batch.second_bias[s])
        i = aim(batch, &batch.item, item, width, update, True, batch.item_bias[s])
        if pairwise:
            j = aim(batch, &batch.item, other, width, update, True, batch.second_bias[s])
        for k from 0 <= k < width by LANES:
            a, b = vload(old_u + k), vload(old_i + k)
            vstore(i + k, mul_add(pull, a, mul_add(shrink_i, b, vload(i + k))))
            if pairwise:
                c = vload(old_j + k)
                vstore(j + k, mul_add(vsub(splat(0), pull), a, mul_add(shrink_j, c, vload(j + k))))
                b = vsub(b, c)
            vstore(u + k, mul_add(pull, b, mul_add(shrink_u, a, vload(u + k))))
