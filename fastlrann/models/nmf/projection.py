"""Project one component onto the constraints.

The problem is to minimise the sum of weight_i * (x_i - pull_i / weight_i)**2 subject to
x_upper >= ratio * x_lower and x >= 0. A binding constraint joins values of one sign, so solving
without x >= 0 and then clipping is exact.
"""

from typing import NamedTuple

import numpy as np

from fastlrann.models.nmf.active_set import Graph, project_graph
from fastlrann.runtime.jit import jit


class Edges(NamedTuple):
    upper: np.ndarray
    lower: np.ndarray
    ratio: np.ndarray


class Chains(NamedTuple):
    starts: np.ndarray
    nodes: np.ndarray  # each chain from its top down
    levels: np.ndarray  # the log of each node's size relative to the top, were all links tight


class Order(NamedTuple):
    edges: Edges  # all of them, from the bottom up
    chains: Chains
    graph: Graph  # the parts that are no chains


@jit()
def project(
    order: Order, weight: np.ndarray, pull: np.ndarray, multipliers: np.ndarray, x: np.ndarray
) -> None:
    """`multipliers` carries the general solver's state from one call to the next."""
    _project_chains(order.chains, weight, pull, x)
    if len(multipliers):
        project_graph(order.graph, weight, pull, multipliers, x)
    for node in range(len(x)):
        if x[node] < 1e-290:  # below this, rounding is no longer relative
            x[node] = 0
    lift(order.edges, x)  # by the last few bits


@jit()
def lift(edges: Edges, x: np.ndarray) -> None:
    """Raise values until each constraint holds as a caller would compute it."""
    for _ in range(len(x) + 1):
        lifted = False
        for e in range(len(edges.ratio)):
            least = edges.ratio[e] * x[edges.lower[e]]
            if x[edges.upper[e]] < least:
                x[edges.upper[e]], lifted = least, True
        if not lifted:
            break


@jit()
def _project_chains(chains: Chains, weight: np.ndarray, pull: np.ndarray, x: np.ndarray) -> None:
    """Pool adjacent violators. A pool's values are t * exp(level - peak), with t in closed form."""
    starts, nodes, levels = chains
    firsts = np.empty(len(nodes) + 1, np.int64)
    pools = np.empty((len(nodes), 3))
    for chain in range(len(starts) - 1):
        count = 0
        for at in range(starts[chain], starts[chain + 1]):
            first, peak, pulled, weighed = at, levels[at], pull[nodes[at]], weight[nodes[at]]
            while count:
                top = max(peak, pools[count - 1, 0])
                above, here = np.exp(pools[count - 1, 0] - top), np.exp(peak - top)
                if pools[count - 1, 1] / pools[count - 1, 2] * here >= pulled / weighed * above:
                    break
                count -= 1
                first, peak = firsts[count], top
                pulled = pulled * here + pools[count, 1] * above
                weighed = weighed * here * here + pools[count, 2] * above * above
            firsts[count] = first
            pools[count, 0], pools[count, 1], pools[count, 2] = peak, pulled, weighed
            count += 1
        firsts[count] = starts[chain + 1]
        for pool in range(count):
            for at in range(firsts[pool], firsts[pool + 1]):
                x[nodes[at]] = pools[pool, 1] / pools[pool, 2] * np.exp(levels[at] - pools[pool, 0])


def growing_cycle(edges: Edges, size: int) -> np.ndarray:
    """The edges of a cycle whose ratios multiply to more than 1, or none. By Bellman-Ford."""
    if not len(edges.ratio):
        return np.empty(0, np.int64)
    return _growing_cycle(edges.upper, edges.lower, np.log(edges.ratio), size)


@jit()
def _growing_cycle(upper: np.ndarray, lower: np.ndarray, gain: np.ndarray, size: int) -> np.ndarray:
    height, cause = np.zeros(size), np.full(size, -1)
    for sweep in range(size + 1):
        lifted = -1
        for n in range(len(gain)):
            e = n if sweep % 2 else len(gain) - 1 - n  # a long ring may run either way round
            if height[upper[e]] < height[lower[e]] + gain[e]:
                height[upper[e]], cause[upper[e]], lifted = height[lower[e]] + gain[e], e, upper[e]
        if lifted < 0:
            break
        # Following the causes for `size` steps without an end means going round a cycle.
        for _ in range(size):
            lifted = lower[cause[lifted]] if lifted >= 0 and cause[lifted] >= 0 else -1
        if lifted >= 0:
            cycle = [cause[lifted]]
            while lower[cycle[-1]] != lifted:
                cycle.append(cause[lower[cycle[-1]]])
            return np.array(cycle)
    return np.empty(0, np.int64)
