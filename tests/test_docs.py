import re
import shlex
from pathlib import Path

import pytest

from fastlrann.cli.arguments import build_parser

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
