"""Every public function and command, on a small shop, a usual one, and one ten times that size."""

import subprocess
import sys
import tempfile
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlrann as fl
from benchmarks import OURS
from fastlrann.grid import run_grid
from fastlrann.sklearn import OrderedNMF

SIZES = {
    "small": (300, 200, 5000),
    "usual": (10_000, 4000, 300_000),
    "tenfold": (100_000, 40_000, 3_000_000),
}


class Shop:
    """The inputs of one size, each made when it is first needed."""

    def __init__(self, users, items, events):
        self.folder = tempfile.TemporaryDirectory()
        self.stars = fl.datasets.synthetic(users, items, events)
        rng, rated = np.random.default_rng(0), self.stars.to_frame()
        days = pd.to_timedelta(rng.integers(0, 365 * 86400, events), "s")
        self.numbered = rated[["user", "item"]].assign(time=pd.Timestamp("2024-01-01") + days)
        names = {side: side[0] + rated[side].astype(str) for side in ("user", "item")}
        self.frame = self.numbered.assign(**names)
        self.orders = fl.Interactions.from_frame(self.frame)
        self.past, self.future = self.orders.split(0.1, by="time")
        self.today = self.orders.filter(since="2024-12-30")
        self.matrix = self.orders.to_csr()
        self.table = pd.DataFrame({"item": self.orders.item_ids})
        self.table["shelf"] = [f"s{n}" for n in rng.integers(0, 50, len(self.table))]
        self.user, self.item = self.orders.user_ids[5], self.orders.item_ids[5]
        self.basket = self.orders.item_ids[:5].tolist()
        self.baskets = dict(enumerate(rng.choice(self.orders.item_ids, (1000, 5)).tolist()))
        self.spectra = rng.random((events // 100, 5)) @ rng.random((5, 100))
        self.frame.to_csv(self.path("orders.csv"), index=False)

    def path(self, name):
        return Path(self.folder.name, name)

    def written(self, name, write):
        if not self.path(name).exists():
            write(self.path(name))
        return self.path(name)

    @cached_property
    def blend(self):
        return fl.fit(self.past, items=self.table)

    @cached_property
    def bpr(self):
        return fl.fit_bpr(self.past, items=self.table)

    @cached_property
    def nmf(self):
        return fl.fit_nmf(self.spectra, 5)

    def command(self, words):
        self.written("blend.model", self.blend.save)
        self.written("today.csv", partial(self.today.to_frame().to_csv, index=False))
        self.written("future.csv", partial(self.future.to_frame().to_csv, index=False))
        self.written("spectra.csv", pd.DataFrame(self.spectra).add_prefix("band").to_csv)
        self.written("grid.toml", lambda path: path.write_text("seeds = 1\n[als]"))
        words = words.format(user=self.user, item=self.item)
        return lambda: subprocess.run(
            [sys.executable, "-m", "fastlrann", *words.replace("NEW", self.new()).split()],
            cwd=self.folder.name, check=True, capture_output=True,
        )  # fmt: skip

    def new(self):
        return tempfile.mkdtemp(dir=self.folder.name)


def serving(kind):
    def model(shop):
        return getattr(shop, kind)

    calls = {
        "recommend, one user": lambda s: partial(model(s).recommend, s.user),
        "recommend, all users": lambda s: model(s).recommend,
        "recommend, 1,000 users with max_per": lambda s: partial(
            model(s).recommend, s.orders.user_ids[:1000], max_per={"shelf": 2}
        ),
        "recommend_for, one basket": lambda s: partial(model(s).recommend_for, s.basket),
        "recommend_for, 1,000 baskets": lambda s: partial(model(s).recommend_for, s.baskets),
        "predict, every event": lambda s: partial(model(s).predict, s.frame.user, s.frame.item),
        "similar_items, all items": lambda s: model(s).similar_items,
        "explain": lambda s: partial(model(s).explain, s.user, s.item),
        "evaluate": lambda s: partial(fl.evaluate, model(s), s.future),
        "fold_in, one day": lambda s: partial(model(s).fold_in, s.today),
        "save": lambda s: partial(model(s).save, s.path("saved")),
        "load": lambda s: partial(fl.load, s.written(f"{kind}.model", model(s).save)),
    }
    return {f"{'BPR' if kind == 'bpr' else kind}: {name}": call for name, call in calls.items()}


def command(words):
    return lambda shop: shop.command(words)


# Each entry takes a shop, and returns the call to time.
CALLS = {
    "read, text ids": lambda s: partial(fl.read, s.path("orders.csv")),
    "read, integer ids": lambda s: partial(
        fl.read, s.written("numbered.csv", partial(s.numbered.to_csv, index=False))
    ),
    "read, Parquet": lambda s: partial(fl.read, s.written("orders.parquet", s.frame.to_parquet)),
    "from_frame, text ids": lambda s: partial(fl.Interactions.from_frame, s.frame),
    "from_frame, integer ids": lambda s: partial(fl.Interactions.from_frame, s.numbered),
    "from_matrix": lambda s: partial(fl.Interactions.from_matrix, s.matrix),
    "datasets.synthetic": lambda s: partial(fl.datasets.synthetic, *s.stars.shape, len(s.stars)),
    "to_frame": lambda s: s.orders.to_frame,
    "to_csr": lambda s: s.orders.to_csr,
    "liked": lambda s: s.stars.liked,
    "binarize": lambda s: s.stars.binarize,
    **{
        f"split, by {by}": lambda s, by=by: partial(s.orders.split, by=by)
        for by in ("random", "user", "time", "last")
    },
    "folds": lambda s: lambda: list(s.orders.folds()),
    "filter": lambda s: partial(s.orders.filter, since="2024-06-01", min_user=5, min_item=5),
    "concat": lambda s: partial(fl.concat, [s.past, s.today]),
    "fit": lambda s: partial(fl.fit, s.orders),
    "fit_bpr": lambda s: partial(fl.fit_bpr, s.orders),
    "fit_bpr, a matrix, plain": lambda s: partial(fl.fit_bpr, s.matrix, negatives=1),
    "fit_bce": lambda s: partial(fl.fit_bce, s.stars.binarize()),
    "fit_als": lambda s: partial(fl.fit_als, s.orders),
    "fit_neighbors": lambda s: partial(fl.fit_neighbors, s.orders),
    "fit_popular": lambda s: partial(fl.fit_popular, s.orders, half_life="7D"),
    "fit_mlp, one epoch": lambda s: partial(fl.fit_mlp, s.orders, epochs=1),
    "fit_nmf, ratings": lambda s: partial(fl.fit_nmf, s.stars, 8),
    "fit_nmf, a dense table": lambda s: partial(fl.fit_nmf, s.spectra, 5),
    "OrderedNMF.fit": lambda s: partial(OrderedNMF(5).fit, s.spectra),
    "NMF.transform": lambda s: partial(s.nmf.transform, s.spectra),
    "NMF.reconstruct": lambda s: s.nmf.reconstruct,
    "tune, two ALS fits": lambda s: partial(fl.tune, fl.fit_als, s.orders, p=[16, 32]),
    "run_grid, ALS": lambda s: (
        lambda: run_grid(s.orders, config={"seeds": 1, "als": {}}, out=s.new())
    ),
    **serving("bpr"),
    **serving("blend"),
    "vectors": lambda s: s.bpr.vectors,
    "Recommendations.to_frame": lambda s: s.bpr.recommend().to_frame,
    "evaluate, a frame of lists": lambda s: partial(
        fl.evaluate, s.bpr.recommend().to_frame(), s.future, seen=s.past
    ),
    "covariance_correlations": lambda s: partial(fl.covariance_correlations, s.bpr, s.past),
    "fastlrann fit": command("fit orders.csv --out NEW/model"),
    "fastlrann recommend, all users": command("recommend blend.model"),
    "fastlrann recommend, a basket": command("recommend blend.model --basket {item}"),
    "fastlrann similar, all items": command("similar blend.model"),
    "fastlrann explain": command("explain blend.model --user {user} --item {item}"),
    "fastlrann fold-in": command("fold-in blend.model today.csv --out NEW/model"),
    "fastlrann evaluate": command("evaluate blend.model future.csv"),
    "fastlrann info": command("info blend.model"),
    "fastlrann nmf": command("nmf spectra.csv -p 5 --out NEW"),
    "fastlrann grid, ALS": command("grid --data orders.csv --config grid.toml --out NEW"),
}


@lru_cache(maxsize=1)
def shop(size):
    return Shop(*SIZES[size])


@pytest.mark.filterwarnings("ignore:.*evaluated users have no training pair")
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize(
    "data", ["small", "usual", pytest.param("tenfold", marks=pytest.mark.large)]
)
@pytest.mark.once
def test_call(timed, data, name):
    slow = data != "small" and name.startswith(("fit", "tune", "run_grid", "fastlrann"))
    rounds = 1 if slow or name.startswith("fastlrann") else 2 if data == "tenfold" else 3
    if name.endswith(("one user", "one basket")):  # whose first calls arrange the items
        rounds = 50
    timed(name, data, CALLS[name](shop(data)), rounds=rounds, table="calls")


IMPORTS = "Python, importing NumPy, SciPy's sparse module and pandas"
STARTS = {
    "`fastlrann --help`": (["-m", "fastlrann", "--help"], "0.15 s"),
    IMPORTS: (["-c", "import numpy, scipy.sparse, pandas"], ""),
    "`fastlrann recommend` for one user of a small blend": (
        ["-m", "fastlrann", "recommend", "blend.model", "--users", "u5"], "1.2 times the imports"
    ),
    **{
        f"Python, with a first `{call.partition('(')[0]}` and its lists": (
            ["-c", f"import fastlrann as fl; fl.{call}.recommend()"], "3 s of compiling"
        )
        for call in ("fit_nmf([[2, 1], [4, 2]], 1)", "fit_mlp([[1, 0], [0, 1]])")
    },
}  # fmt: skip


@pytest.mark.parametrize("name", STARTS)
@pytest.mark.once
def test_cold_start(timed, name):
    (words, target), small = STARTS[name], shop("small")
    small.written("blend.model", small.blend.save)
    run = partial(subprocess.run, cwd=small.folder.name, check=True, capture_output=True)
    timed(name, OURS, partial(run, [sys.executable, *words]), table="starts", target=target)
