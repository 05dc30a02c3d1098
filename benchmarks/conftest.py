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
