"""The exact projection onto any graph of constraints: Lawson and Hanson's active set, on the dual.

Binding constraints tie nodes into clusters. In a cluster that is a tree, every value is a fixed
multiple of one unknown, which has a closed form, and the multipliers follow from the leaves
inwards. One more binding constraint, whose ratio disagrees with the tree's, holds the cluster at
zero. So a step costs only the size of one cluster, and the last call's clusters are a good start.
"""

from typing import NamedTuple

import numpy as np

from fastlrann.runtime.jit import jit

_VIOLATED = 1 + 1e-11  # closer than this is rounding, or a cycle that states an equality
_ENTERING = 1e-300  # a constraint is binding while its multiplier is above 0


class Graph(NamedTuple):
    """Constraints, and each of them again as an arc in either direction, by the node it leaves."""

    upper: np.ndarray
    lower: np.ndarray
    ratio: np.ndarray
    nodes: np.ndarray
    starts: np.ndarray
    arc_edge: np.ndarray
    arc_target: np.ndarray
    arc_gain: np.ndarray  # the target's value over the source's, when the constraint binds
    arc_slope: np.ndarray  # the constraint's derivative by the target's value


@jit()
def project_graph(
    graph: Graph, weight: np.ndarray, pull: np.ndarray, multipliers: np.ndarray, x: np.ndarray
) -> None:
    upper, lower, ratio = graph[:3]
    size, count = len(x), len(ratio)
    stack = np.empty(size + 4 * count, np.uint32)
    scratch = np.zeros(size, np.bool_), np.zeros((5, size + 3), np.uint32), np.empty((2, size + 1))
    for node in graph.nodes:
        x[node] = pull[node] / weight[node]
    depth = 0
    for e in range(count):
        stack[depth] = upper[e]
        depth += multipliers[e] > 0
    _settle(graph, weight, pull, multipliers, x, stack, depth, scratch)

    violated, excess = np.empty(count + 1, np.uint32), np.empty(count + 1)
    for _ in range(1000):  # the method is finite; the bound guards against rounding
        found = 0
        for e in range(count):
            violated[found], excess[found] = e, _excess(x[upper[e]], ratio[e] * x[lower[e]])
            found += excess[found] > 0
        progress = False
        for n in np.argsort(-excess[:found]):  # the worst first, which cures many of the rest
            e = violated[n]
            if _excess(x[upper[e]], ratio[e] * x[lower[e]]) > 0 and multipliers[e] == 0:
                multipliers[e], stack[0] = _ENTERING, upper[e]
                _settle(graph, weight, pull, multipliers, x, stack, 1, scratch)
                progress |= multipliers[e] > 0
        if not progress:
            break


@jit()
def _excess(above: float, least: float) -> float:
    return least - max(above, 0.0) * _VIOLATED


@jit()
def _settle(
    graph: Graph,
    weight: np.ndarray,
    pull: np.ndarray,
    multipliers: np.ndarray,
    x: np.ndarray,
    stack: np.ndarray,
    depth: int,
    scratch: tuple[np.ndarray, np.ndarray, np.ndarray],
) -> None:
    """Solve the stacked nodes' clusters, and release constraints that stop binding."""
    upper, lower, ratio, _, starts, arc_edge, arc_target, arc_gain, arc_slope = graph
    stale, numbers, reals = scratch  # a node is stale until its cluster is solved again
    # One cluster in the order of a walk: arc[n] and its edge link[n] lead from parent[n] to node n.
    cluster, arc, link, parent, place = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    scale, wanted = reals[0], reals[1]
    none = len(ratio)
    for n in range(depth):
        stale[stack[n]] = True
    while depth:
        depth -= 1
        node = stack[depth]
        if not stale[node]:
            continue

        cluster[0], link[0], scale[0], place[node] = node, none, 1.0, 0
        members, read, queued, loop, pulled, weighed = 1, 1, 1, none, 0.0, 0.0
        while True:
            n = members - 1
            pulled += scale[n] * pull[node]
            weighed += scale[n] * scale[n] * weight[node]
            came = link[n]
            for at in range(starts[node], starts[node + 1]):  # no branch: it would be a coin toss
                arc[queued], parent[queued] = at, n
                queued += (multipliers[arc_edge[at]] > 0) & (arc_edge[at] != came)
            while read < queued:
                at = arc[read]
                node = arc_target[at]
                if place[node] >= members or cluster[place[node]] != node:
                    break
                loop, read = arc_edge[at], read + 1
            else:
                break
            cluster[members], link[members], place[node] = node, arc_edge[at], members
            arc[members], parent[members] = at, parent[read]
            scale[members] = scale[parent[read]] * arc_gain[at]
            members, read = members + 1, read + 1

        # A link's multiplier balances the scaled residuals of all the nodes beyond it.
        unknown = pulled / weighed if loop == none else 0.0
        for n in range(members):
            node = cluster[n]
            x[node], stale[node] = unknown * scale[n], False
            wanted[n] = (weight[node] * x[node] - pull[node]) * scale[n]
        through_loop = 0.0
        if loop != none:
            above, below = place[upper[loop]], place[lower[loop]]
            through_loop = pulled / (ratio[loop] * scale[below] - scale[above])
            wanted[above] -= through_loop * scale[above]
            wanted[below] += through_loop * ratio[loop] * scale[below]
        for n in range(members - 1, 0, -1):
            wanted[parent[n]] += wanted[n]
            wanted[n] /= scale[n] * arc_slope[arc[n]]
        wanted[0], link[0], first = through_loop, loop, int(loop == none)

        # Move towards those multipliers until one reaches zero; its constraint lets go.
        step, blocking = 1.0, -1
        for n in range(first, members):
            now = multipliers[link[n]]
            if wanted[n] <= 0 and now / (now - wanted[n]) <= step:
                step, blocking = now / (now - wanted[n]), n
        for n in range(first, members):
            e = link[n]
            multipliers[e] = (1 - step) * multipliers[e] + step * wanted[n]
            if n == blocking or not multipliers[e] > 0:
                multipliers[e] = 0
                stack[depth], stack[depth + 1] = upper[e], lower[e]
                stale[upper[e]] = stale[lower[e]] = True
                depth += 2
