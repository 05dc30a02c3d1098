"""The loops under reading, fitting, ranking and metrics. Callers validate; nothing here does."""

cimport cython
from cython cimport floating
from libc.math cimport INFINITY, NAN, copysignf, exp, fabs, fabsf, log, log2, nextafter, pow
from libc.math cimport sqrt, sqrtf
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcpy, memset

from functools import lru_cache
from math import prod

import numpy as np

include "kernels/platform.pxi"
include "kernels/numbering.pxi"
include "kernels/events.pxi"
include "kernels/pairs.pxi"
include "kernels/vectors.pxi"
include "kernels/random.pxi"
include "kernels/schedule.pxi"
include "kernels/sampler.pxi"
include "kernels/adam.pxi"
include "kernels/losses.pxi"
include "kernels/gradients.pxi"
include "kernels/hard_negatives.pxi"
include "kernels/learner.pxi"
include "kernels/products.pxi"
include "kernels/records.pxi"
include "kernels/sketch.pxi"
include "kernels/ranker.pxi"
include "kernels/rules.pxi"
include "kernels/networks.pxi"
include "kernels/neighbors.pxi"
include "kernels/links.pxi"
include "kernels/trails.pxi"
include "kernels/sequences.pxi"
include "kernels/als.pxi"
include "kernels/baskets.pxi"
include "kernels/active_set.pxi"
include "kernels/orders.pxi"
include "kernels/box.pxi"
include "kernels/hals.pxi"
