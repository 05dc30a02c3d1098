# A network's scores of all items. A strip of items passes through every layer while it is in the
# fastest cache, with one item in each lane.

cdef enum:
    UNITS = 4                # of a layer, whose sums are made together
    COLUMNS = STRIP * LANES  # items in a strip


cdef enum Activation:
    RELU
    ELU
    TANH
    SIGMOID


NETWORK_UNITS, NETWORK_COLUMNS = UNITS, COLUMNS
ACTIVATION_CODES = {"relu": RELU, "elu": ELU, "tanh": TANH, "sigmoid": SIGMOID}


cdef inline void activate(vec* z, Activation kind) noexcept nogil:
    """Apply the activation to STRIP vectors."""
    cdef vec powers[STRIP]
    cdef vec one = splat(1)
    cdef Py_ssize_t v
    for v in range(STRIP):
        powers[v] = vmin(vmax(z[v], splat(-40)), splat(0 if kind == ELU else 40))
    exponentials(powers, STRIP, 1 if kind == ELU else 2 if kind == TANH else -1)
    for v in range(STRIP):
        if kind == RELU:
            z[v] = vmax(z[v], splat(0))
        elif kind == ELU:  # exp(z) - 1 is never below z
            z[v] = vmax(z[v], vsub(powers[v], one))
        elif kind == TANH:
            z[v] = vsub(one, vdiv(splat(2), vadd(one, powers[v])))
        else:
            z[v] = vdiv(one, vadd(one, powers[v]))


cdef inline void finish_as(const float* sums, const float* bias, Py_ssize_t width, Activation kind,
                           const float* output, float* target) noexcept nogil:
    cdef vec z[STRIP]
    cdef vec scores[STRIP]
    cdef Py_ssize_t unit, v
    for v in range(STRIP):
        scores[v] = splat(0)
    for unit in range(width):
        for v in range(STRIP):
            z[v] = vadd(vload(sums + unit * COLUMNS + v * LANES), splat(bias[unit]))
        activate(z, kind)
        for v in range(STRIP):
            if output:
                scores[v] = mul_add(splat(output[unit]), z[v], scores[v])
            else:
                vstore(target + unit * COLUMNS + v * LANES, z[v])
    for v in range(STRIP if output else 0):
        vstore(target + v * LANES, scores[v])


cdef void finish_layer(const float* sums, const float* bias, Py_ssize_t width, Activation kind,
                       const float* output, float* target) noexcept nogil:
    """Write a layer's values, or in the last layer their product with the `output` weights."""
    if kind == RELU:  # a constant in each branch gives each its own loop
        finish_as(sums, bias, width, RELU, output, target)
    elif kind == ELU:
        finish_as(sums, bias, width, ELU, output, target)
    elif kind == TANH:
        finish_as(sums, bias, width, TANH, output, target)
    else:
        finish_as(sums, bias, width, SIGMOID, output, target)


cdef void multiply(const float* source, Py_ssize_t inputs, const float* weights, Py_ssize_t width,
                   float* target) noexcept nogil:
    """For each UNITS units in turn, `weights` has a row for each input."""
    cdef vec sums[UNITS * STRIP]
    cdef vec values[STRIP]
    cdef Py_ssize_t first, k, unit, v
    for first from 0 <= first < width by UNITS:
        for v in range(UNITS * STRIP):
            sums[v] = splat(0)
        for k in range(inputs):
            for v in range(STRIP):
                values[v] = in_register(vload(source + k * COLUMNS + v * LANES))
            for unit in range(UNITS):
                for v in range(STRIP):
                    sums[unit * STRIP + v] = mul_add(splat(weights[unit]), values[v],
                                                     sums[unit * STRIP + v])
            weights += UNITS
        for v in range(UNITS * STRIP):
            vstore(target + first * COLUMNS + v * LANES, sums[v])


@cython.final
cdef class Layers:
    """Each layer after the first as its biases and its packed weights, and then the output's."""

    cdef const float[::1] weights
    cdef const int64_t[::1] widths  # of the hidden layers, each a multiple of UNITS
    cdef Activation kind
    cdef bint multiplies  # whether each user has a first layer of their own, or only its biases

    def __init__(self, const float[::1] weights, const int64_t[::1] widths, Activation kind,
                 bint multiplies):
        self.weights, self.widths, self.kind, self.multiplies = weights, widths, kind, multiplies

    def score(self, const float[:, :, ::1] strips, const float[:, ::1] firsts, float[:, ::1] scores,
              Py_ssize_t start):
        """Write the scores of these strips of items in each user's row, from column `start` on."""
        cdef float[:, ::1] scratch = aligned_zeros((2, max(self.widths) * COLUMNS))
        cdef Py_ssize_t strip, user
        with nogil:
            for strip in range(strips.shape[0]):
                for user in range(firsts.shape[0]):
                    self.pass_strip(&strips[strip, 0, 0], strips.shape[1], &firsts[user, 0],
                                    &scratch[0, 0], &scratch[1, 0],
                                    &scores[user, start + strip * COLUMNS])

    cdef void pass_strip(self, const float* source, Py_ssize_t inputs, const float* layer,
                         float* sums, float* values, float* scores) noexcept nogil:
        cdef Py_ssize_t depth, width, last = self.widths.shape[0] - 1
        cdef const float* later = &self.weights[0]
        for depth in range(last + 1):
            width = self.widths[depth]
            if depth:
                layer, later = later, later + (inputs + 1) * width
            if depth or self.multiplies:
                multiply(source, inputs, layer + width, width, sums)
                source = sums
            if depth == last:
                finish_layer(source, layer, width, self.kind, later, scores)
            else:
                finish_layer(source, layer, width, self.kind, NULL, values)
            source, inputs = values, width
