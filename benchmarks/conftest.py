import os
import re

import pytest


@pytest.fixture
def timed(benchmark):
    """Time a whole call as one side of a contest. `publish` reads what is noted here."""

    def timed(contest, side, call, *, rounds=5, quality=None, **notes):
        benchmark.group = contest
        result = benchmark.pedantic(call, rounds=rounds, warmup_rounds=int(rounds > 2))
        benchmark.extra_info.update(side=side, **notes)
        if quality:
            benchmark.extra_info["quality"] = float(quality(result))
        return result

    timed.notes = benchmark.extra_info
    return timed


def pytest_collection_modifyitems(items):
    """Run the sides of a contest back to back, since a shared machine's speed drifts."""
    places = {}

    def contest(item):
        options = item.callspec.params if hasattr(item, "callspec") else {}
        shared = [
            options.get(name) for name in ("data", "p", "loss", "network", "kind", "millions")
        ]
        return item.path, re.sub(r"_peer|_in_\w+", "", item.originalname), *shared

    for item in items:
        if os.environ.get("FASTLRANN_SECOND_RUN") and item.get_closest_marker("once"):
            item.add_marker(pytest.mark.skip(reason="measured with the best build only"))
        places.setdefault(contest(item), len(places))
    items.sort(key=lambda item: places[contest(item)])
