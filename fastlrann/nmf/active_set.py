"""The exact projection onto any graph of constraints: Lawson and Hanson's active set, on the dual.

Binding constraints tie nodes into clusters. In a cluster that is a tree, every value is a fixed
multiple of one unknown, which has a closed form, and the multipliers follow from the leaves
inwards. One more binding constraint, whose ratio disagrees with the tree's, holds the cluster at
zero. So a step costs only the size of one cluster, and the last call's clusters are a good start.
"""

from typing import NamedTuple

import numpy as np

from fastlrann._jit import jit

_VIOLATED = 1 + 1e-11  # closer than this is rounding, or a cycle that states an equality
_ENTERING = 1e-300  # a constraint is binding while its multiplier is above 0


class Graph(NamedTuple):
    upper: np.ndarray
    lower: np.ndarray
    ratio: np.ndarray
    nodes: np.ndarray
    starts: np.ndarray  # where each node's edges lie in `incident`
    incident: np.ndarray


@jit()
def project_graph(
    graph: Graph, weight: np.ndarray, pull: np.ndarray, multipliers: np.ndarray, x: np.ndarray
) -> None:
    upper, lower, ratio, nodes, starts, incident = graph
    size, count = len(x), len(ratio)
    cluster, link = np.empty(size, np.int64), np.empty(size + 1, np.int64)
    scale, residual, wanted = np.empty(size), np.empty(size), np.empty(size + 1)
    visit = np.zeros(size, np.int64)  # the solve that last reached each node
    stack, depth = np.empty(size + 4 * count, np.int64), 0

    # Only nodes with a binding constraint need a solve.
    for node in nodes:
        x[node] = pull[node] / weight[node]
    for e in range(count):
        if multipliers[e] > 0:
            stack[depth], depth = upper[e], depth + 1

    solves, entering, cursor, quiet = 0, -1, 0, 0
    valid_after = np.zeros(size, np.int64)  # a node is up to date if it was solved since then
    for _ in range(1000 * (count + size)):  # the method is finite; the bound guards rounding
        if not depth:
            # All clusters are optimal, so bring in the next violated constraint.
            if entering >= 0 and multipliers[entering] > 0:
                quiet = 0
            entering = -1
            while quiet < count and entering < 0:
                if ratio[cursor] * x[lower[cursor]] > max(x[upper[cursor]], 0) * _VIOLATED:
                    entering = cursor if multipliers[cursor] == 0 else -1
                cursor, quiet = (cursor + 1 if cursor + 1 < count else 0), quiet + 1
            if entering < 0:
                return
            multipliers[entering] = _ENTERING
            valid_after[upper[entering]] = solves
            stack[0], depth = upper[entering], 1
        depth -= 1
        root = stack[depth]
        if visit[root] > valid_after[root]:
            continue

        # Walk the cluster. link[n] ties its node n to an earlier one; link[0] closes a loop.
        solves += 1
        cluster[0], link[0], scale[root], visit[root] = root, -1, 1.0, solves
        members, n, pulled, weighed = 1, 0, 0.0, 0.0
        while n < members:
            node = cluster[n]
            pulled += scale[node] * pull[node]
            weighed += scale[node] * scale[node] * weight[node]
            for at in range(starts[node], starts[node + 1]):
                e = incident[at]
                if multipliers[e] > 0 and e != link[n]:
                    other = upper[e] + lower[e] - node
                    if visit[other] == solves:
                        link[0] = e
                        continue
                    scale[other] = scale[node] * (ratio[e] if other == upper[e] else 1 / ratio[e])
                    cluster[members], link[members], visit[other] = other, e, solves
                    members += 1
            n += 1

        # Its best values, and the multipliers that they call for.
        loop = link[0]
        unknown = pulled / weighed if loop < 0 else 0.0
        for n in range(members):
            node = cluster[n]
            x[node] = unknown * scale[node]
            residual[node] = weight[node] * x[node] - pull[node]
        if loop >= 0:
            wanted[0] = pulled / (ratio[loop] * scale[lower[loop]] - scale[upper[loop]])
            residual[upper[loop]] -= wanted[0]
            residual[lower[loop]] += ratio[loop] * wanted[0]
        for n in range(members - 1, 0, -1):
            node, e = cluster[n], link[n]
            if node == upper[e]:
                wanted[n] = residual[node]
                residual[lower[e]] += ratio[e] * wanted[n]
            else:
                wanted[n] = -residual[node] / ratio[e]
                residual[upper[e]] -= wanted[n]

        # Move towards those multipliers until one reaches zero; its constraint lets go. While
        # the last call's clusters are being revised, all that would pass zero let go at once.
        first = 0 if loop >= 0 else 1
        step, blocking = 1.0, -1
        if entering >= 0:
            for n in range(first, members):
                now = multipliers[link[n]]
                if wanted[n] <= 0 and now / (now - wanted[n]) <= step:
                    step, blocking = now / (now - wanted[n]), n
        for n in range(first, members):
            e = link[n]
            multipliers[e] = wanted[n] if step == 1 else multipliers[e] + step * (wanted[n] - multipliers[e])
            if n == blocking or not multipliers[e] > 0:
                multipliers[e] = 0
                for node in (upper[e], lower[e]):
                    stack[depth], valid_after[node] = node, solves
                    depth += 1
