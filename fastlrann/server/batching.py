"""Rank the baskets that arrive together in one call, which costs little more than one of them."""

import asyncio
from collections import defaultdict

import numpy as np

from fastlrann.models.base import Model

type Basket = list[int | str]
type Answer = tuple[np.ndarray, np.ndarray]  # items and scores


class Batcher:
    """No basket waits for others. It is ranked as soon as the event loop has read what is there."""

    def __init__(self) -> None:
        self._waiting: dict[tuple[Model, int, int], list[tuple[Basket, asyncio.Future[Answer]]]]
        self._waiting = defaultdict(list)

    def ranked(self, model: Model, basket: Basket, k: int, offset: int) -> asyncio.Future[Answer]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._rank)
        self._waiting[model, k, offset].append((basket, answer := loop.create_future()))
        return answer

    def _rank(self) -> None:
        waiting, self._waiting = self._waiting, defaultdict(list)
        for (model, k, offset), requests in waiting.items():
            baskets = [basket for basket, _ in requests]
            try:
                asked = baskets[0] if len(baskets) == 1 else dict(enumerate(baskets))
                top = model.recommend_for(asked, k, offset=offset, threads=1)
            except Exception as error:  # each request reports it
                for _, answer in requests:
                    if not answer.done():
                        answer.set_exception(error)
                continue
            ends = top.users.searchsorted(np.arange(len(baskets) + 1)).tolist()
            for (_, answer), first, end in zip(requests, ends, ends[1:], strict=False):
                if not answer.done():  # its client may have left
                    answer.set_result((top.items[first:end], top.scores[first:end]))
