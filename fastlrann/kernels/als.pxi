# One half-step of ALS, by conjugate gradients. The other side has been rotated until its Gram matrix
# is diagonal, so a step costs only a pass over the row's own positives.

cdef struct Positives:
    const float* other  # the other side's rows
    const float* zeros  # a row of them
    const int32_t* entries
    const float* extra  # each one's confidence, less 1
    const float* last_extra  # those of the last LANES or fewer, and then zeros
    Py_ssize_t count, width


cdef inline void add_scaled(const float** rows, const float* weights, Py_ssize_t size,
                            Py_ssize_t at, Py_ssize_t vectors, float* out) noexcept nogil:
    """Add the weighted rows to `out`, in a strip that is a constant number of `vectors` wide."""
    cdef vec sums[4]
    cdef Py_ssize_t n, k
    for k in range(vectors):
        sums[k] = vload(out + at + k * LANES)
    for n in range(size):
        for k in range(vectors):
            sums[k] = mul_add(splat(weights[n]), vload(rows[n] + at + k * LANES), sums[k])
    for k in range(vectors):
        vstore(out + at + k * LANES, sums[k])


cdef inline void four_products(Positives own, Py_ssize_t first, Py_ssize_t size, const float* v,
                               const float** rows, vec* sums) noexcept nogil:
    """Find four positives' rows, and multiply them with `v`. Those past `size` count as zeros."""
    cdef Py_ssize_t n, at
    sums[0] = sums[1] = sums[2] = sums[3] = splat(0)
    if size <= 0:
        return
    for n in range(4):
        rows[n] = own.other + own.entries[first + n] * own.width if n < size else own.zeros
    for at from 0 <= at < own.width by LANES:
        for n in range(4):
            sums[n] = mul_add(vload(rows[n] + at), vload(v + at), sums[n])


cdef inline vec add_group(Positives own, Py_ssize_t first, Py_ssize_t size, const float* extra,
                          const float* v, float* out, bint residual) noexcept nogil:
    """`add_positives` for at most LANES of them. Each unused lane has a loss of 1."""
    cdef const float* rows[LANES]
    cdef vec sums[LANES]
    cdef float weights[LANES]
    cdef Py_ssize_t at
    four_products(own, first, size, v, rows, sums)
    if LANES > 4:  # spelt out, so that the sums stay in registers
        four_products(own, first + 4, size - 4, v, rows + 4, sums + 4)
    if LANES > 8:
        four_products(own, first + 8, size - 8, v, rows + 8, sums + 8)
        four_products(own, first + 12, size - 12, v, rows + 12, sums + 12)
    cdef vec scores = totals(sums)
    cdef vec scaled = vmul(vload(extra), scores)
    if residual:
        scaled = vsub(vadd(vload(extra), splat(1)), scaled)
    vstore(weights, scaled)
    at = 0
    while at + 4 * LANES <= own.width:
        add_scaled(rows, weights, size, at, 4, out)
        at += 4 * LANES
    if at + 2 * LANES <= own.width:
        add_scaled(rows, weights, size, at, 2, out)
        at += 2 * LANES
    if at < own.width:
        add_scaled(rows, weights, size, at, 1, out)
    return vsub(vmul(scaled, vsub(splat(1), scores)), scores)


cdef inline float add_positives(Positives own, const float* v, float* out,
                                bint residual) noexcept nogil:
    """Add extra * (y . v) * y to `out`, for each positive's row y.

    For a `residual`, add what that leaves of (1 + extra) * y, and return the positives' loss.
    """
    cdef Py_ssize_t n, first = 0
    cdef vec loss = splat(0)
    while first + LANES < own.count:
        for n in range(first + LANES, min(first + 2 * LANES, own.count) if residual else 0):
            prefetch_row(own.other + own.entries[n] * own.width, 2 * LINE)
        loss = vadd(loss, add_group(own, first, LANES, own.extra + first, v, out, residual))
        first += LANES
    loss = vadd(loss, add_group(own, first, own.count - first, own.last_extra, v, out, residual))
    return total(loss) - (first + LANES - own.count)


cdef inline float solve_row(Positives own, const float* diagonal, float* x, float* scratch,
                            Py_ssize_t steps) noexcept nogil:
    """Improve `x`, and return its loss. The fourth row of `scratch` is the preconditioner."""
    cdef Py_ssize_t at, step, width = own.width
    cdef float* residual = scratch
    cdef float* direction = scratch + width
    cdef float* product = scratch + 2 * width
    cdef float* inverse = scratch + 3 * width
    cdef float size, before = 1, smallest = 0, curvature, loss
    cdef vec sums, part
    for at from 0 <= at < width by LANES:
        vstore(residual + at, vsub(splat(0), vmul(vload(diagonal + at), vload(x + at))))
        vstore(direction + at, splat(0))
    loss = -dot_from(x, residual, 0, width)
    loss += add_positives(own, x, residual, True)
    for step in range(steps):
        sums = splat(0)
        for at from 0 <= at < width by LANES:
            part = vload(residual + at)
            sums = mul_add(vmul(part, part), vload(inverse + at), sums)
        size = total(sums)
        if not size > smallest:
            break
        if step == 0:
            smallest = 1e-11 * size  # what is left below it is rounding
        for at from 0 <= at < width by LANES:
            part = vmul(vload(residual + at), vload(inverse + at))
            part = mul_add(splat(size / before), vload(direction + at), part)
            vstore(direction + at, part)
            vstore(product + at, vmul(part, vload(diagonal + at)))
        add_positives(own, direction, product, False)
        curvature, before = dot_from(direction, product, 0, width), size
        if not curvature > 0:
            break
        part = splat(size / curvature)
        loss -= size * (size / curvature)
        for at from 0 <= at < width by LANES:
            vstore(x + at, mul_add(part, vload(direction + at), vload(x + at)))
            vstore(residual + at, vsub(vload(residual + at), vmul(part, vload(product + at))))
    return loss


def solve_rows(const int64_t[::1] starts, const int32_t[::1] entries, const float[::1] extra,
               const float[:, ::1] other, const float[::1] diagonal, float[:, ::1] rows,
               Py_ssize_t steps):
    """Take at most `steps` for each of `rows`, whose positives lie between their `starts`.

    Returns the sum of their losses.
    """
    cdef Py_ssize_t row, at, n, last, count, width = other.shape[1]
    cdef float[::1] memory = np.zeros(5 * width + LINE, np.float32)
    cdef float* scratch = &memory[-<size_t>&memory[0] % 64 // 4]  # five aligned rows
    cdef float last_extra[LANES]
    cdef Positives own
    cdef unsigned mode
    cdef double loss = 0
    with nogil:
        mode = flush_denormals()
        for at in range(width):
            scratch[3 * width + at] = 1 / diagonal[at]
        for row in range(rows.shape[0]):
            at, count = starts[row], starts[row + 1] - starts[row]
            if count == 0:
                memset(&rows[row, 0], 0, width * sizeof(float))
                continue
            last = (count - 1) // LANES * LANES
            for n in range(LANES):
                last_extra[n] = extra[at + last + n] if last + n < count else 0
            own = Positives(&other[0, 0], scratch + 4 * width, &entries[at], &extra[at], &last_extra[0],
                            count, width)
            if width == 32:  # the shortest usual rows get a copy with their width built in
                own.width = 32
                loss += solve_row(own, &diagonal[0], &rows[row, 0], scratch, steps)
            else:
                loss += solve_row(own, &diagonal[0], &rows[row, 0], scratch, steps)
        restore_denormals(mode)
    return loss
