# Losses as functions of a margin: the built-in ones, and a caller's own, which is behind a pointer.

cdef enum:
    CHUNK = 16  # samples whose losses are found together

LOSS_CHUNK = CHUNK

# The chunk has three rows of CHUNK numbers. It reads `count` margins from the first, and writes
# their losses and their slopes to the others.
ctypedef void (*LossFunction)(float* chunk, Py_ssize_t count, const float* table) noexcept nogil


cdef struct OwnLoss:
    LossFunction function
    const float* table


cdef inline vec loss_slopes(vec score, vec value, bint logistic, vec* sums) noexcept nogil:
    """Minus the derivative of each weighted loss by its score. Adds loss and weight to `sums`."""
    cdef vec zero = splat(0), one = splat(1)
    cdef vec margin = if_greater(value, zero, score, vsub(zero, score))
    cdef vec weight = vmax(value, vsub(zero, value))
    cdef vec deficit = vmax(zero, vsub(zero, margin))
    cdef vec small = vmin(splat(80), vmax(score, vsub(zero, score)))
    exponentials(&small, 1, -1)
    cdef vec large = vdiv(one, vadd(one, small))
    cdef vec wrong = if_greater(margin, zero, vmul(small, large), large)  # sigmoid(-margin)
    sums[1] = vadd(sums[1], weight)
    if logistic:
        sums[0] = mul_add(weight, vadd(deficit, log_one_plus(small)), sums[0])
        return vmul(value, wrong)
    sums[0] = mul_add(weight, wrong, sums[0])
    return vmul(value, vmul(small, vmul(large, large)))


cdef inline void own_steps(OwnLoss own, float* chunk, float* steps, float rate,
                           vec* sums) noexcept nogil:
    """Turn the samples' signed weights in `steps` into their steps, and add to `sums`."""
    cdef vec value, weight
    cdef Py_ssize_t s
    chunk[2 * CHUNK - 1] = NAN  # the last loss, which stays so if the function raises an exception
    own.function(chunk, CHUNK, own.table)
    for s from 0 <= s < CHUNK by LANES:
        value = vload(steps + s)
        weight = vmax(value, vsub(splat(0), value))
        sums[0], sums[1] = mul_add(weight, vload(chunk + CHUNK + s), sums[0]), vadd(sums[1], weight)
        vstore(steps + s, vmul(vmul(splat(-rate), value), vload(chunk + 2 * CHUNK + s)))


cdef enum:
    TABLE_REACH = 16
    TABLE_STEPS = 64  # for each unit of the margin
    TABLE_SIZE = 2 * TABLE_REACH * TABLE_STEPS + 1

TABLE_MARGINS = np.linspace(-TABLE_REACH, TABLE_REACH, TABLE_SIZE, dtype=np.float32)


cdef void from_table(float* chunk, Py_ssize_t count, const float* table) noexcept nogil:
    """`table` has the losses and then the slopes at TABLE_MARGINS. Beyond those, its ends hold."""
    cdef Py_ssize_t s, row, at
    cdef float place
    cdef const float* cell
    for s in range(count):
        place = (chunk[s] + TABLE_REACH) * TABLE_STEPS
        place = min(place, <float>(TABLE_SIZE - 1)) if place > 0 else 0
        at = min(<Py_ssize_t>place, <Py_ssize_t>(TABLE_SIZE - 2))
        for row in range(2):
            cell = table + row * TABLE_SIZE + at
            chunk[(row + 1) * CHUNK + s] = cell[0] + (place - at) * (cell[1] - cell[0])


cdef OwnLoss own_loss(size_t address, const float[:, ::1] table):
    """The compiled function at this address, or else the `table`, or else no loss."""
    if address or table is None:
        return OwnLoss(<LossFunction>address, NULL)
    return OwnLoss(from_table, &table[0, 0])
