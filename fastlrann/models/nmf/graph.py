"""Check one side's constraints, and sort them into chains and the rest."""

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np
from scipy import sparse

from fastlrann.data.ids import Ids
from fastlrann.data.pairs import pair_keys, starts_of
from fastlrann.models.nmf.constraints import AtLeast
from fastlrann.runtime.dispatch import kernels

# Each ratio inside a cycle gives way by this much. Ratios that multiply to within 1e-12 of 1 then
# leave room for rounding, and every constraint still holds to 1e-12.
_CYCLE_SLACK = 6e-13


class Edges(NamedTuple):
    upper: np.ndarray
    lower: np.ndarray
    ratio: np.ndarray


class Chains(NamedTuple):
    starts: np.ndarray
    nodes: np.ndarray  # each chain from its top down
    levels: np.ndarray  # the log of each node's size relative to the top, were all links tight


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


class Order(NamedTuple):
    edges: Edges  # all of them, from the bottom up
    chains: Chains
    graph: Graph  # the parts that are no chains


def compile_order(constraints: list[AtLeast], ids: Ids) -> tuple[np.ndarray, Order]:
    """The constrained rows, and their constraints in terms of places in that list."""
    from scipy.sparse.csgraph import connected_components  # which is slow to import

    remedy = f" in {ids.side}_order"
    ends = ids.rows([end for c in constraints for end in (c.a, c.b)], remedy).reshape(-1, 2)
    ratios = np.array([c.ratio for c in constraints], float)
    # Of parallel constraints only the largest ratio matters.
    by_ratio = np.argsort(-ratios, kind="stable")
    keep = by_ratio[np.unique(pair_keys(*ends[by_ratio].T), return_index=True)[1]]
    keep = keep[(ends[keep, 0] != ends[keep, 1]) | (ratios[keep] > 1 + 1e-12)]
    rows, places = np.unique(ends[keep], return_inverse=True)
    upper, lower = np.ascontiguousarray(places.reshape(-1, 2).T, np.int64)
    ratios, size = ratios[keep], len(rows)

    links = sparse.csr_array((np.ones(len(upper)), (upper, lower)), shape=(size, size))
    _, knot = connected_components(links, connection="strong")
    cyclic = knot[upper] == knot[lower]
    edges = Edges(upper, lower, np.where(cyclic, ratios * (1 - _CYCLE_SLACK), ratios))
    rings = _subset(edges, cyclic)
    cycle = np.flatnonzero(cyclic)[kernels.growing_cycle(*rings[:2], np.log(rings.ratio), size)]
    if len(cycle):
        names = ids.values[rows[upper[[*cycle, cycle[0]]]]].tolist()
        path = " >= ".join(map(repr, names if len(names) < 22 else [*names[:20], ...]))
        raise ValueError(
            f"{ids.side}_order has a cycle that only zeros can satisfy: {path}, whose ratios "
            f"multiply to {np.exp(min(700, np.log(ratios[cycle]).sum())):.13g}, more than 1"
        )

    _, part = connected_components(links, connection="weak")
    forks = (np.bincount(upper, minlength=size) > 1) | (np.bincount(lower, minlength=size) > 1)
    tangled = np.isin(part, np.concatenate([part[forks], part[upper[cyclic]]]))[upper]
    heights = _heights(knot[upper[~cyclic]], knot[lower[~cyclic]], size)
    bottom_up = np.argsort(heights[knot[lower]], kind="stable")
    chains = _chains(_subset(edges, ~tangled))
    graph = _graph(_subset(edges, bottom_up[tangled[bottom_up]]), size)
    return rows, Order(_subset(edges, bottom_up), chains, graph)


def _subset(edges: Edges, which: np.ndarray) -> Edges:
    return Edges(*(array[which] for array in edges))


def _heights(upper: np.ndarray, lower: np.ndarray, size: int) -> np.ndarray:
    """Number the nodes of an acyclic graph so that each comes after all those below it."""
    sorter: TopologicalSorter[int] = TopologicalSorter()
    for a, b in zip(upper.tolist(), lower.tolist(), strict=True):
        sorter.add(a, b)
    order = np.fromiter(sorter.static_order(), np.int64)
    heights = np.zeros(size, np.int64)
    heights[order] = np.arange(len(order))
    return heights


def _chains(edges: Edges) -> Chains:
    steps = zip(edges.lower.tolist(), np.log(edges.ratio).tolist(), strict=True)
    below = dict(zip(edges.upper.tolist(), steps, strict=True))
    nodes, levels, starts = [], [], [0]
    for node in np.setdiff1d(edges.upper, edges.lower).tolist():
        nodes.append(node)
        levels.append(0.0)
        while node in below:
            node, drop = below[node]
            nodes.append(node)
            levels.append(levels[-1] - drop)
        starts.append(len(nodes))
    return Chains(np.array(starts, np.int64), np.array(nodes, np.int64), np.array(levels, float))


def _graph(edges: Edges, size: int) -> Graph:
    upper, lower, ratio = edges
    sources = np.concatenate([upper, lower])
    arcs = np.argsort(sources, kind="stable")

    def both(down: np.ndarray, up: np.ndarray) -> np.ndarray:
        return np.concatenate([down, up])[arcs]

    numbers = np.arange(len(ratio))
    starts = starts_of(np.bincount(sources, minlength=size))
    indices = upper, lower, np.unique(sources), starts, both(numbers, numbers), both(lower, upper)
    upper, lower, nodes, starts, edge, target = (array.astype(np.int32) for array in indices)
    gain, slope = both(1 / ratio, ratio), both(-ratio, np.ones(len(ratio)))
    return Graph(upper, lower, ratio, nodes, starts, edge, target, gain, slope)
