# Minibatch gradients of matrix factorization, for BPR and BCE.
#
# Both losses are functions of a margin: the positive's score less the negative's, or the score
# times its label. A batch's slopes of the loss are all found first. Then each sample moves its rows
# in turn. Callers pass `width`, `pairwise` and `update` as constants where they can.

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
    OwnLoss own          # replaces both, unless its function is NULL
    float offset         # taken off each margin
    float user_l2, item_l2, other_l2, bias_l2  # for each sample
    float catalogue_l2   # for each item, once an epoch


cdef struct Batch:
    Side user, item
    const int32_t* users
    const int32_t* items  # slots, as are the negatives in `others`
    const int32_t* others
    const float* values
    float* steps
    float* held          # NULL, or each negative's row from before the batch
    float* discard       # takes the gradients of rows that may not move


cdef float[16] LANE_NUMBERS = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15]


cdef inline vec margin_terms(Batch* batch, Py_ssize_t s, Py_ssize_t width, bint pairwise,
                             Update update) noexcept nogil:
    """A vector whose lanes add up to one sample's score, or to the gap between its two."""
    cdef Py_ssize_t k, ahead = s + min(<Py_ssize_t>AHEAD, 1 + 32 * AHEAD // width)
    cdef Py_ssize_t user = batch.users[s], item = batch.items[s], other = batch.others[s]
    cdef const float* u = batch.user.rows + width * user
    cdef const float* i = batch.item.rows + width * item
    cdef const float* j = batch.item.rows + width * other
    cdef float bias = batch.item.bias[item]
    if update != ADAM:  # which has just read the rows
        prefetch_row(batch.user.rows + width * batch.users[ahead], width)
        prefetch_row(batch.item.rows + width * batch.items[ahead], width)
        if pairwise:
            prefetch_row(batch.item.rows + width * batch.others[ahead], width)
    cdef vec terms = first_lane(
        bias - batch.item.bias[other] if pairwise else bias + batch.user.bias[user])
    for k from 0 <= k < width by LANES:
        terms = mul_add(vload(u + k), vsub(vload(i + k), vload(j + k)) if pairwise else vload(i + k),
                        terms)
    return terms


cdef inline void forward(Batch* batch, Py_ssize_t first, Py_ssize_t size, Py_ssize_t width,
                         bint pairwise, Update update, float rate, Objective* objective,
                         vec* sums) noexcept nogil:
    """Find the steps of up to CHUNK samples."""
    cdef vec terms[CHUNK]
    cdef float chunk[3 * CHUNK]
    cdef vec step, score
    cdef Py_ssize_t s
    for s in range(size):
        terms[s] = margin_terms(batch, first + s, width, pairwise, update)
    if size < CHUNK:  # the loop alone compiles to a memset that is slow even when empty
        for s in range(size, CHUNK):
            terms[s] = terms[0]
    for s from 0 <= s < CHUNK by LANES:
        score = vsub(totals(terms + s), splat(objective.offset))
        step = if_greater(splat(size - s), vload(LANE_NUMBERS), vload(batch.values + first + s),
                          splat(0))
        if objective.own.function:
            vstore(chunk + s, if_greater(splat(0), step, vsub(splat(0), score), score))
            vstore(batch.steps + first + s, step)
        else:
            step = loss_slopes(score, step, objective.logistic, sums)
            vstore(batch.steps + first + s, vmul(splat(rate), step))
    if objective.own.function:
        own_steps(objective.own, chunk, batch.steps + first, rate, sums)


cdef inline float* aim(Batch* batch, Side* side, Py_ssize_t row, Py_ssize_t width, Update update,
                       bint biased, float step, float keep) noexcept nogil:
    """Move a row's bias, and say where the gradient of its factors goes."""
    if update == ADAM:
        if biased:
            side.bias_state[3 * row] += step
        return side.state + 3 * row * width
    if update == MASKED_SGD and not side.free[side.numbers[row] if side.numbers else row]:
        return batch.discard
    if biased:
        side.bias[row] = keep * side.bias[row] + step
    return side.rows + row * width


cdef inline void move(float* target, vec row, vec keep, vec pull, vec direction,
                      Update update) noexcept nogil:
    vstore(target, mul_add(pull, direction, vload(target) if update == ADAM else vmul(keep, row)))


cdef inline void backward(Batch* batch, Py_ssize_t size, Py_ssize_t width, bint pairwise,
                          Update update, float rate, Objective* objective) noexcept nogil:
    """Add `rate` times the descent direction to the rows, or to their waiting gradients."""
    cdef float* u
    cdef float* i
    cdef float* j = NULL
    cdef const float* negative
    cdef vec keep_u = splat(1 - rate * objective.user_l2), keep_i = splat(1 - rate * objective.item_l2)
    cdef vec a, b, keep_j = splat(1 - rate * objective.other_l2)
    cdef float step, keep_bias = 1 - rate * objective.bias_l2
    cdef Py_ssize_t s, k, user, item, other
    for s in range(size):
        step, user, item, other = batch.steps[s], batch.users[s], batch.items[s], batch.others[s]
        u = aim(batch, &batch.user, user, width, update, not pairwise, step, keep_bias)
        i = aim(batch, &batch.item, item, width, update, True, step, keep_bias)
        if pairwise:
            j = aim(batch, &batch.item, other, width, update, True, -step, keep_bias)
        negative = batch.held + width * s if batch.held else batch.item.rows + width * other
        for k from 0 <= k < width by LANES:
            a, b = vload(batch.user.rows + width * user + k), vload(batch.item.rows + width * item + k)
            move(i + k, b, keep_i, splat(step), a, update)
            if pairwise:
                b = vsub(b, vload(negative + k))
                move(j + k, vload(j + k), keep_j, splat(-step), a, update)
            move(u + k, a, keep_u, splat(step), b, update)
