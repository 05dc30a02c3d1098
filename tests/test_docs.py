import doctest
import gzip
import inspect
import os
import re
import shlex
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import make_reference
import numpy as np
import pandas as pd
import pytest
import real_data

import fastlrann as fl
from fastlrann.cli import main
from fastlrann.cli.parser import build_parser

ROOT = Path(__file__).parent.parent
every_page = pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("python -m fastlrann.", "fastlrann ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("fastlrann ")]


def write_the_files_that_commands_name():
    orders, products = fl.datasets.shop(200)
    past, today, later = orders[:-400], orders[-400:-300], orders[-300:]
    table = pd.DataFrame(
        np.random.default_rng(0).random((20, 4)), columns=["red", "green", "b", "c"]
    )
    new = products[:1].assign(sku="P999")
    files = {"orders": past, "today": today, "later": later, "products": products}
    for name, frame in (files | {"new-products": new, "table": table}).items():
        frame.to_csv(f"{name}.csv", index=False)


@every_page
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for config, name in product(blocks(page, "toml"), ["grid.toml", "known.toml"]):
        Path(name).write_text(config)
    exec(compile("\n".join(blocks(page, "python")), page.name, "exec"), {})
    if commands(page):
        write_the_files_that_commands_name()
    for words in commands(page):
        if words[0] in ("grid", "serve"):  # these run on and on, and have tests of their own
            build_parser(words[0]).parse_args(words)
        else:
            assert main(words) == 0, words


def test_the_tutorial_works_on_online_retail(tmp_path, monkeypatch, capsys):
    source = real_data.path_of("online-retail/orders.csv.gz")
    (tmp_path / "online-retail.csv").write_bytes(gzip.decompress(source.read_bytes()))
    monkeypatch.chdir(tmp_path)
    [example] = blocks(ROOT / "docs/tutorial.md", 'python title="online-retail.csv"')
    exec(example, {"fl": fl})
    shown = capsys.readouterr().out
    assert float(shown.split()[0]) > 0.3 and shown.count("REGENCY") >= 2


def test_the_reference_is_current_and_whole():
    assert make_reference.PAGE.read_text("utf-8") == make_reference.page(), (
        "run: python run.py docs"
    )
    datasets = {f"datasets.{name}" for name in fl.datasets.__all__ if name.islower()}
    assert set(make_reference.public_names()) > {*fl.__all__, *datasets} - {"datasets"}
    assert not re.findall(r"(?m)^- `[^`]*`(?: \([^)]*\))?$|.*\| None \|$", make_reference.page())


def test_the_site_builds_with_no_warning(tmp_path):
    shutil.copytree(ROOT / "docs", tmp_path / "docs")
    shutil.copy(ROOT / "zensical.toml", tmp_path)
    subprocess.run(
        [sys.executable, "-m", "zensical", "build", "--strict"], cwd=tmp_path, check=True
    )
    assert "<dl>" in (tmp_path / "build/site/glossary/index.html").read_text("utf-8")


@every_page
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("name", make_reference.public_names())
def test_the_examples_in_the_docstrings_run(name, tmp_path, monkeypatch):
    thing = make_reference.named(name)
    monkeypatch.chdir(tmp_path)
    names = {"fl": fl, "np": np, "pd": pd, "Path": Path, thing.__name__: thing}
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
