# Small products for users whom a model has never seen. Unlike BLAS, they give a row the same bits
# whether it comes alone or among many.

cdef inline void times_matrix(const float* row, const float[:, ::1] matrix,
                              float* out) noexcept nogil:
    cdef Py_ssize_t k
    for k in range(matrix.shape[0]):
        out[k] = dot_from(row, &matrix[k, 0], 0, matrix.shape[1])


def transform_rows(const float[:, ::1] rows, const float[:, ::1] matrix):
    """Return rows @ matrix.T."""
    products = np.empty((rows.shape[0], matrix.shape[0]), np.float32)
    cdef float[:, ::1] out = products
    cdef Py_ssize_t n
    with nogil:
        for n in range(rows.shape[0]):
            times_matrix(&rows[n, 0], matrix, &out[n, 0])
    return products


def estimate_rows(const int64_t[::1] starts, const int32_t[::1] entries, const float[:, ::1] other,
                  const float[:, ::1] whiten, const float[:, ::1] gram, const float[:, ::1] lines):
    """Return, for each list, offset + slope * v / sqrt(v @ gram @ v), where v whitens its rows' sum.

    A list of about 2 ** n entries takes row n of `lines`, which holds the slope and the offset.
    """
    cdef Py_ssize_t n, at, k, size, p = other.shape[1]
    estimates = np.zeros((starts.shape[0], p), np.float32)  # the last row is scratch
    cdef float[:, ::1] out = estimates
    cdef float* scratch = &out[starts.shape[0] - 1, 0]
    cdef double length
    with nogil:
        for n in range(starts.shape[0] - 1):
            if starts[n] == starts[n + 1]:
                continue
            memset(scratch, 0, p * sizeof(float))
            for at in range(starts[n], starts[n + 1]):
                add_to(scratch, &other[entries[at], 0], p)
            times_matrix(scratch, whiten, &out[n, 0])
            times_matrix(&out[n, 0], gram, scratch)
            length = sqrt(max(dot_from(&out[n, 0], scratch, 0, p), 1e-30))
            size = min(<Py_ssize_t>(log2(starts[n + 1] - starts[n]) + 0.5), lines.shape[0] - 1)
            for k in range(p):
                out[n, k] = lines[size, k + 1] + lines[size, 0] * (out[n, k] / length)
    return estimates[:starts.shape[0] - 1]
