import doctest
import inspect
import os
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlrann as fl
from fastlrann.cli.parser import build_parser
from fastlrann.grid import run_grid
from fastlrann.sklearn import OrderedNMF

ROOT = Path(__file__).parent.parent
every_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@every_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for config in blocks(page, "toml"):
        Path("grid.toml").write_text(config)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})
    for line in (
        "".join(blocks(page, "sh")).replace("python -m fastlrann.", "fastlrann ").splitlines()
    ):
        if line.startswith("fastlrann "):
            words = shlex.split(line, comments=True)[1:]
            build_parser(words[0]).parse_args(words)


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


def public_names():
    for name in fl.__all__:
        yield name, getattr(fl, name)
    yield from (("run_grid", run_grid), ("OrderedNMF", OrderedNMF))
    yield from (("synthetic", fl.datasets.synthetic), ("movielens", fl.datasets.movielens))


@pytest.mark.parametrize(("name", "thing"), public_names())
def test_the_examples_in_the_docstrings_run(name, thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"fl": fl, "np": np, "pd": pd, "Path": Path, name: thing}
    tests = doctest.DocTestFinder().find(thing, name, globs=names)
    assert not any(doctest.DocTestRunner().run(test).failed for test in tests)
    if inspect.isfunction(thing):
        assert tests[0].examples


def test_the_dask_example_sends_the_model_to_each_worker_once(tmp_path):
    from distributed import Client, get_worker

    def noting_the_copy(users, path):
        write_lists(users, path)
        model = get_worker().plugins["model"].model
        (tmp_path / str(os.getpid())).mkdir(exist_ok=True)
        (tmp_path / str(os.getpid()) / vars(model).setdefault("copy", path.name)).touch()

    exec(blocks(ROOT / "docs/scaling.md", "python")[0], example := {})
    write_lists, example["write_lists"] = example["write_lists"], noting_the_copy
    model = fl.fit_als(fl.datasets.synthetic(300, 500, 5000))
    with Client(n_workers=2, threads_per_worker=1, dashboard_address=None) as client:
        example["score_everyone"](client, model, tmp_path / "lists")
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "lists"), model.recommend().to_frame())
    assert {len(list(worker.iterdir())) for worker in tmp_path.glob("[0-9]*")} == {1}
