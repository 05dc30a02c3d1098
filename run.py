"""Set up .venv as far as a task needs, then run the task. Needs only Python and a C compiler.

python run.py grid [ARGS]      compare models; ARGS are those of `python -m fastlrann.grid`
python run.py test [ARGS]      run the tests; ARGS go to pytest
python run.py lint             run ruff, mypy and import-linter
python run.py docs             rewrite docs/reference.md, and build the manual into build/site
python run.py bench [ARGS]     run the benchmarks, and rewrite the figures in docs/performance.md
python run.py baseline         save our own benchmarks' times on this machine
python run.py compare          fail if any is now over 15% slower than that baseline
"""

import hashlib
import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

OURS = ["pytest", "benchmarks", "-m", "not peer and not large"]
LINT_IMPORTS = ["-c", "from importlinter.cli import lint_imports_command as main; main()"]
# Each task: the extras that it needs, and the modules or the code that it runs.
TASKS = {
    "grid": ("[report]", [["fastlrann.grid"]]),
    "test": ("[test,lint,docs]", [["pytest", "-n", "auto", "--maxprocesses=4"]]),
    "lint": ("[lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], LINT_IMPORTS]),
    "docs": ("[docs]", [["docs.make_reference"], ["mkdocs", "build"]]),
    "bench": ("[bench]", [["benchmarks.publish"]]),
    "baseline": ("[test]", [[*OURS, "--benchmark-save=baseline"]]),
    "compare": ("[test]", [[*OURS, "--benchmark-compare", "--benchmark-compare-fail=min:15%"]]),
}


def install(extras: str) -> None:
    """Install once for each state of the files that the build reads."""
    patterns = ("pyproject.toml", "setup.py", "fastlrann/*.pyx", "fastlrann/kernels/*")
    sources = sorted(path for pattern in patterns for path in ROOT.glob(pattern))
    state = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()
    stamps = [VENV / f"installed-{extra}" for extra in ("", *extras.strip("[]").split(","))]
    built = any(path.suffix in (".so", ".pyd") for path in ROOT.glob("fastlrann/_kernels.*"))
    if built and all(stamp.exists() and stamp.read_text() == state for stamp in stamps):
        return
    print(f"Installing fastlrann{extras} into {VENV}; this takes a few minutes.", file=sys.stderr)
    if not any(VENV.glob("installed*")):
        venv.create(VENV, with_pip=True, symlinks=os.name != "nt")
    subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-e", f".{extras}"], cwd=ROOT, check=True)
    for stamp in stamps:
        stamp.write_text(state)


def main(task: str = "", *arguments: str) -> int | str:
    if task not in TASKS:
        return __doc__
    extras, commands = TASKS[task]
    try:
        install(extras)
        for command in commands:
            folder = None if task == "grid" else ROOT  # a grid's paths are the caller's
            words = command if command[0] == "-c" else ["-m", *command]
            subprocess.run([PYTHON, *words, *arguments], cwd=folder, check=True)
    except subprocess.CalledProcessError as error:
        return error.returncode
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
