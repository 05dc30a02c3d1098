"""The values of a blend's terms for a few items of each user, without any weights."""

from collections.abc import Sequence

import numpy as np

from fastlrann.models.blend.catalogue import Catalogue
from fastlrann.models.blend.mixture import link_cells
from fastlrann.models.signals.terms import Context
from fastlrann.ranking.scorers import as_float32
from fastlrann.runtime.dispatch import kernels


class TermReader:
    """Reads the terms with these `names`, in which a term's own names stand side by side."""

    def __init__(self, catalogue: Catalogue, names: Sequence[str]) -> None:
        self.names, self._width = names, len(catalogue.tilts)
        place = {name: n for n, name in enumerate(names)}
        zeros, no_weights = np.zeros(self._width, np.float32), np.zeros((2, 3), np.float32)
        self._dots = [
            (
                place[dot.name],
                dot.users,
                kernels.Products(as_float32(dot.items), zeros if dot.bias is None else dot.bias),
            )
            for dot in catalogue.dots
            if dot.name in place
        ]
        self._per_item = [
            (place[term.name], term.values) for term in catalogue.per_item if term.name in place
        ]
        self._linked = [
            (
                [place[name] for name in term.names if name in place],
                term.sources,
                kernels.Links(
                    term.links.starts,
                    term.links.items,
                    term.links.filled_values(),
                    no_weights,
                    zeros,
                    term.knee,
                ),
            )
            for term in catalogue.linked
            if term.names[0] in place
        ]
        self._per_positive = [
            (place[term.names[0]], term.values)
            for term in catalogue.per_positive
            if term.names[0] in place
        ]

    def read(
        self, users: Context, starts: np.ndarray, items: np.ndarray, spare: int = 0
    ) -> np.ndarray:
        """A row for each term and some `spare` ones, for the items between each user's `starts`."""
        found = np.zeros((len(self.names) + spare, len(items)), np.float32)
        rows = np.arange(len(starts) - 1, dtype=np.int32).repeat(starts[1:] - starts[:-1])
        for place, factors, products in self._dots:
            side = as_float32(factors.of(users))
            found[place] = products.score(side, np.zeros(len(side), np.float32), rows, items)
        for place, values in self._per_item:
            found[place] = values[items]
        cells = link_cells(self._width)
        for own, sources, links in self._linked:
            chosen, both = users.once(sources), len(own) == 2
            out = found[own[0] : own[0] + 2] if both else np.empty((2, len(items)), np.float32)
            links.write_terms(chosen.starts, chosen.items, chosen.values, starts, items, cells, out)
            if not both:
                found[own[0]] = out[0]
        for place, own_values in self._per_positive:
            places, table = users.liked.places_of(rows, items), users.once(own_values)
            had = np.flatnonzero(places >= 0)
            found[place : place + table.shape[1], had] = table[places[had]].T
        return found
