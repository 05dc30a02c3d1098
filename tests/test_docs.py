import doctest
import inspect
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastlrann as fl
from fastlrann.cli.arguments import build_parser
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
            build_parser().parse_args(shlex.split(line, comments=True)[1:])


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
