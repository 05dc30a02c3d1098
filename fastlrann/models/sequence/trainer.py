"""Train the sequence factors by Adam, on a softmax over sampled negatives."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fastlrann.data.pairs import spans
from fastlrann.data.trails import Trails
from fastlrann.models.sequence.factors import DECAYS, SequenceFactors
from fastlrann.models.sequence.passes import Negatives, Slopes, Stretches, passes
from fastlrann.runtime.dispatch import kernels
from fastlrann.runtime.threads import Crew, even_slices, slices
from fastlrann.training.parameters import Parameters, rising_and_falling

_TARGETS, _LONGEST = 32, 96  # of one stretch of a trail: its last events, and all of them
# A batch is cut into pieces whatever the threads, so that its sums always have the same bits.
_PIECE, _PIECES = 256, 8
_UNITS = 128


@dataclass(frozen=True)
class Plan:
    p: int
    epochs: int
    lr: float
    dropout: float
    temperature: float
    negatives: int

    @classmethod
    def usual(cls, trails: Trails, p: int = 64, effort: float = 1) -> Self:
        """Long trails repay more epochs, and items with few events need more dropout."""
        users, items = (
            int(np.count_nonzero(c)) for c in (trails.counts(), np.bincount(trails.items))
        )
        steps = max(1, len(trails) - users)
        epochs = np.clip(12 * (steps / 150_000) ** -0.5 * (steps / users / 7) ** 0.35, 2, 20)
        # Where users soon come back to an item, dropout would hide which one that is.
        some = trails.take(np.arange(0, len(trails.starts) - 1, 1 + len(trails) // 50_000))
        repeats = 1 - len(some.distinct(1)[0]) / max(1, len(some))
        sparse = np.interp(np.log(steps / items), np.log([15, 250]), [0.35, 0.12])
        dropout, temperature = (0.1, 0.08) if repeats > 0.05 else (round(float(sparse), 2), 0.1)
        negatives = 512 if items < 8000 else 1024
        return cls(p, max(1, round(epochs * effort**0.5)), 0.006, dropout, temperature, negatives)


class SequenceTrainer:
    """`chances` says how likely each event is to be a target in an epoch. By default, all are."""

    def __init__(
        self,
        trails: Trails,
        items: int,
        plan: Plan,
        seed: int,
        crew: Crew,
        start: SequenceTrainer | None = None,
        chances: np.ndarray | None = None,
    ) -> None:
        self.trails, self.plan, self.seed, self.crew = trails, plan, seed, crew
        self._ends = np.flatnonzero(trails.steps_left() % _TARGETS == 0) + 1
        heads = trails.starts[trails.owners()[self._ends - 1]]
        self._sizes = np.minimum(_TARGETS, self._ends - heads - 1)
        self._firsts = np.maximum(heads, self._ends - _LONGEST)
        self._chances = (self._sizes > 0) * (1 if chances is None else chances[self._ends - 1])
        self._pieces = int(np.clip(self._sizes @ self._chances // (16 * _PIECE), 1, _PIECES))

        roots = np.sqrt(np.bincount(trails.items, chances, items))
        self.known, self._shares = roots > 0, np.cumsum(roots)
        self._corrections = -np.log(roots.clip(1e-3)).astype(np.float32)
        blocks = -(-int(np.count_nonzero(roots)) // kernels.SOFTMAX_BLOCK)
        self._negatives = min(plan.negatives, blocks * kernels.SOFTMAX_BLOCK)

        self.table, self.bias, network = self._drawn(items)
        if start is not None:
            learnt, network = start.known, start.network.arrays
            self.table[learnt], self.bias[learnt] = start.table[learnt], start.bias[learnt]
        self.network: Parameters = Parameters(network)
        self._table_adam = kernels.Adam(self.table, None, plan.lr, 0)
        self._bias_adam = kernels.Adam(self.bias[:, None], None, plan.lr, 0)
        size = len(self.network.flat) + self._negatives * (plan.p + 1)
        self._gradients = np.zeros((self._pieces, size), np.float32)
        self._views = [self._cut(row) for row in self._gradients]

    def _drawn(self, items: int) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
        rng, p = np.random.default_rng([self.seed, 11]), self.plan.p
        table = kernels.aligned_zeros((items, p))
        table[:] = rng.standard_normal((items, p), np.float32) * 0.02
        width = len(DECAYS) * p
        inner, outer = (
            rng.standard_normal(shape) * scale
            for shape, scale in (((_UNITS, width), width**-0.5), ((p, _UNITS), 0.02))
        )
        bias = -self._corrections
        return table, bias, [np.full(width, 0.5), inner, np.zeros(_UNITS), outer]

    def _cut(self, row: np.ndarray) -> list[np.ndarray]:
        own, rows, offsets = np.split(row, [len(self.network.flat), len(row) - self._negatives])
        return [*self.network.views(own), rows.reshape(self._negatives, -1), offsets]

    def epoch(self, number: int) -> float:
        rng = np.random.default_rng([self.seed, 12, number])
        order = rng.permutation(np.flatnonzero(rng.random(len(self._ends)) < self._chances))
        pieces = even_slices(self._sizes[order], _PIECE) if len(order) else []
        batches, loss = slices(len(pieces), self._pieces), 0.0
        for step, batch in enumerate(batches, (number - 1) * len(batches)):
            lr = self.plan.lr * rising_and_falling(step, self.plan.epochs * len(batches))
            loss += self._step([order[piece] for piece in pieces[batch]], rng, lr)
        self._table_adam.settle()
        self._bias_adam.settle()
        return loss / max(1, int(self._sizes[order].sum()))

    def _stretches(self, which: np.ndarray) -> Stretches:
        ends = self._ends[which]
        lengths = ends - self._firsts[which]
        starts, places = spans(self._firsts[which], lengths)
        left = ends.repeat(lengths) - places - 1
        asking = (left > 0) & (left <= self._sizes[which].repeat(lengths))
        return Stretches(starts, self.trails.items[places], asking)

    def _step(self, pieces: list[np.ndarray], rng: np.random.Generator, lr: float) -> float:
        whole = self._stretches(chosen := np.concatenate(pieces))
        # Evenly spaced draws repeat an item as seldom as its share allows.
        draws = (np.arange(self._negatives) + rng.random(self._negatives)) / self._negatives
        drawn = np.searchsorted(self._shares, draws * self._shares[-1]).astype(np.int32)
        for adam in (self._table_adam, self._bias_adam):
            adam.refresh(read := np.append(whole.items, drawn))
        units, temperature = self.table.take(drawn, axis=0), self.plan.temperature
        scales = kernels.normalise_rows(units)
        negatives = Negatives(drawn, units / temperature, self._offsets(drawn), temperature)
        weight, edges = 1 / self._sizes[chosen].sum(), np.cumsum([0, *map(len, pieces)])
        bar, p = min(255, round(256 * self.plan.dropout)), self.plan.p
        noise = rng.bit_generator.random_raw(len(whole.items) * p // 8 + 1).view(np.uint8)

        def work(n: int) -> Slopes:
            starts = whole.starts[edges[n] : edges[n + 1] + 1]
            part = slice(starts[0], starts[-1])
            own = Stretches(starts - starts[0], whole.items[part], whole.asking[part])
            kept = noise[part.start * p : part.stop * p].reshape(-1, p) >= bar
            offsets = self._offsets(own.items[1:][own.asking[:-1]])
            return passes(
                self.network.arrays, self.table, offsets, own, negatives,
                kept * np.float32(256 / (256 - bar)), weight, self._views[n],
            )  # fmt: skip

        found = self.crew.map(work, range(len(pieces)))
        for row in self._gradients[1 : len(pieces)]:
            self._gradients[0] += row
        *_, by_negatives, by_offsets = self._views[0]
        kernels.normalise_slopes(by_negatives, units, scales / temperature)
        self.network.step(self._gradients[0, : len(self.network.flat)], lr)
        self._table_adam.lr = self._bias_adam.lr = lr
        self._table_adam.step(read, np.concatenate([*(s.rows for s in found), by_negatives]))
        self._bias_adam.step(
            np.concatenate([*(s.targets for s in found), drawn]),
            np.concatenate([*(s.biases for s in found), by_offsets])[:, None],
        )
        return sum(each.loss for each in found)

    def _offsets(self, items: np.ndarray) -> np.ndarray:
        """The biases, less the logarithm of the chance of being drawn."""
        return self.bias[items] + self._corrections[items]

    def factors(self) -> SequenceFactors:
        kernels.normalise_rows(items := self.table * self.known[:, None])
        gates, inner, inner_bias, outer = (array.copy() for array in self.network.arrays)
        return SequenceFactors(
            items, self.bias * self.known, gates, inner, inner_bias, outer, self.plan.temperature
        )
