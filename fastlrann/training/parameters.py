"""The weights of a small network in one flat array, so that Adam moves them all in one step."""

from collections.abc import Sequence

import numpy as np

from fastlrann.runtime.dispatch import kernels


class Parameters:
    """`arrays` are views of the weights, which `step` changes."""

    def __init__(self, start: Sequence[np.ndarray]) -> None:
        self._shapes = [array.shape for array in start]
        self._ends = np.cumsum([array.size for array in start])
        self.flat = np.concatenate([array.ravel() for array in start], dtype=np.float32)
        self.arrays = self.views(self.flat)
        self._adam, self._row = kernels.Adam(self.flat[None], None, 0, 0), np.zeros(1, np.int32)

    def views(self, flat: np.ndarray) -> list[np.ndarray]:
        """Any array like `flat`, cut into the weights' shapes."""
        parts = zip(np.split(flat, self._ends[:-1]), self._shapes, strict=True)
        return [part.reshape(shape) for part, shape in parts]

    def step(self, gradient: np.ndarray, lr: float) -> None:
        self._adam.lr = lr
        self._adam.step(self._row, gradient[None])
        self._adam.refresh(self._row)


def rising_and_falling(step: int, steps: int) -> float:
    """A rate's share of its peak, which comes after a tenth of the steps. It is never 0."""
    return min(10 * (step + 1) / steps, (steps - step) / (0.9 * steps), 1)
