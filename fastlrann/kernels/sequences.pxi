# The steps of the sequence factors that are not matrix products, forwards and backwards.

SOFTMAX_BLOCK = 64  # the number of negatives must be a multiple


def normalise_rows(float[:, ::1] rows):
    """Scale each row to length 1, and return the scales. A row of zeros stays."""
    found = np.empty(rows.shape[0], np.float32)
    cdef float[::1] scales = found
    cdef Py_ssize_t n, k, p = rows.shape[1]
    cdef float* row
    cdef float scale
    with nogil:
        for n in range(rows.shape[0]):
            row = &rows[n, 0]
            scales[n] = scale = 1 / sqrtf(dot_from(row, row, 0, p) + <float>1e-20)
            for k in range(p):
                row[k] *= scale
    return found


def normalise_slopes(float[:, ::1] slopes, const float[:, ::1] units, const float[::1] scales):
    """Turn slopes by rows of length 1 into slopes by the rows that those were scaled from."""
    cdef Py_ssize_t n, k, p = units.shape[1]
    cdef float* row
    cdef const float* unit
    cdef float along, scale
    with nogil:
        for n in range(units.shape[0]):
            row, unit = &slopes[n, 0], &units[n, 0]
            along, scale = dot_from(row, unit, 0, p), scales[n]
            for k in range(p):
                row[k] = (row[k] - along * unit[k]) * scale


def decayed_sums(const float[:, ::1] rows, const int64_t[::1] starts, const uint8_t[::1] wanted,
                 const float[::1] decays, const float[:, ::1] scales, float[:, ::1] out):
    """Write, for each wanted row, the decayed sums of its run's rows so far, side by side.

    `scales` has a row for each place in a run, and a column for each decay.
    """
    cdef Py_ssize_t run, at, d, k, n = 0, p = rows.shape[1]
    cdef float[:, ::1] running = np.empty((decays.shape[0], p), np.float32)
    cdef const float* row
    cdef float* sums
    cdef float* target
    cdef float decay, scale
    with nogil:
        for run in range(starts.shape[0] - 1):
            memset(&running[0, 0], 0, decays.shape[0] * p * sizeof(float))
            for at in range(starts[run], starts[run + 1]):
                for d in range(decays.shape[0]):
                    row, sums, decay = &rows[at, 0], &running[d, 0], decays[d]
                    for k in range(p):
                        sums[k] = decay * sums[k] + row[k]
                    if wanted[at]:
                        target, scale = &out[n, d * p], scales[at - starts[run], d]
                        for k in range(p):
                            target[k] = scale * sums[k]
                n += wanted[at]


def spread_sums(float[:, ::1] rows, const int64_t[::1] starts, const uint8_t[::1] wanted,
                const float[::1] decays, const float[:, ::1] scales, const float[:, ::1] slopes):
    """The reverse of `decayed_sums`: add to `rows` their slopes, given those by the sums."""
    cdef Py_ssize_t run, at, d, k, n = slopes.shape[0], p = rows.shape[1]
    cdef float[:, ::1] running = np.empty((decays.shape[0], p), np.float32)
    cdef const float* source
    cdef float* sums
    cdef float* row
    cdef float decay, scale
    cdef unsigned mode = flush_denormals()
    with nogil:
        for run in range(starts.shape[0] - 2, -1, -1):
            memset(&running[0, 0], 0, decays.shape[0] * p * sizeof(float))
            for at in range(starts[run + 1] - 1, starts[run] - 1, -1):
                n -= wanted[at]
                for d in range(decays.shape[0]):
                    row, sums, decay = &rows[at, 0], &running[d, 0], decays[d]
                    if wanted[at]:
                        source, scale = &slopes[n, d * p], scales[at - starts[run], d]
                        for k in range(p):
                            sums[k] += scale * source[k]
                    for k in range(p):
                        row[k] += sums[k]
                        sums[k] *= decay
    restore_denormals(mode)


def add_gated(float[:, ::1] states, const float[:, ::1] sums, const float[::1] gates):
    """Add to each state its sums, with each number times its gate."""
    cdef Py_ssize_t n, d, k, p = states.shape[1]
    cdef float* state
    cdef const float* own
    cdef const float* gate
    with nogil:
        for n in range(states.shape[0]):
            for d in range(gates.shape[0] // p):
                state, own, gate = &states[n, 0], &sums[n, d * p], &gates[d * p]
                for k in range(p):
                    state[k] += gate[k] * own[k]


def gated_slopes(const float[:, ::1] by_state, const float[:, ::1] sums, const float[::1] gates,
                 float[:, ::1] by_sums, float[::1] by_gates):
    """The reverse of `add_gated`, which adds to the last two."""
    cdef Py_ssize_t n, d, k, p = by_state.shape[1]
    cdef const float* slope
    cdef const float* source
    cdef float* target
    with nogil:
        for n in range(by_state.shape[0]):
            for d in range(gates.shape[0] // p):
                slope, source, target = &by_state[n, 0], &gates[d * p], &by_sums[n, d * p]
                for k in range(p):
                    target[k] += source[k] * slope[k]
                source, target = &sums[n, d * p], &by_gates[d * p]
                for k in range(p):
                    target[k] += source[k] * slope[k]


def softmax_slopes(float[:, ::1] scores, const float[::1] offsets, const int32_t[::1] negatives,
                   float[::1] own, const int32_t[::1] targets, float weight, float[::1] totals):
    """Return the summed loss of each target's `own` score against its row of `scores`.

    Both become `weight` times their slopes, and `totals` gains those of each negative. A negative
    has an offset, and plays no part in a row whose target it is.
    """
    cdef Py_ssize_t n, at, v, width = scores.shape[1]
    cdef const int32_t* others = &negatives[0]
    cdef const float* offset = &offsets[0]
    cdef float* sums = &totals[0]
    cdef float lanes[LANES]
    cdef vec block[4]
    cdef vec top, mass
    cdef float* row
    cdef float highest, share, whole
    cdef int32_t same
    cdef double loss = 0
    with nogil:
        for n in range(scores.shape[0]):
            row, top, mass, same = &scores[n, 0], splat(own[n]), splat(0), targets[n]
            for at in range(width):
                row[at] += offset[at] - <float>1e4 * (others[at] == same)
            for at from 0 <= at < width by LANES:
                top = vmax(top, vload(row + at))
            vstore(lanes, top)
            highest = lanes[0]
            for v in range(LANES):
                highest = max(highest, lanes[v])
            for at from 0 <= at < width by 4 * LANES:
                for v in range(4):
                    block[v] = vmax(vsub(vload(row + at + v * LANES), splat(highest)), splat(-30))
                exponentials(block, 4, 1)
                for v in range(4):
                    vstore(row + at + v * LANES, block[v])
                mass = vadd(mass, vadd(vadd(block[0], block[1]), vadd(block[2], block[3])))
            share = exp(own[n] - highest)
            whole = total(mass) + share
            loss += log(whole) + highest - own[n]
            own[n], share = weight * (share / whole - 1), weight / whole
            for at in range(width):
                row[at] *= share
                sums[at] += row[at]
    return loss
