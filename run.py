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
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
TESTED = (ROOT / ".python-version").read_text().strip()
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")

OURS = ["pytest", "benchmarks", "-m", "not peer and not large"]
LINT_IMPORTS = ["-c", "from importlinter.cli import lint_imports_command as main; main()"]
# Each task: the extras that it needs, and the modules or the code that it runs.
TASKS = {
    "grid": ("[report]", [["fastlrann.grid"]]),
    "test": ("[test,lint,docs]", [["pytest", "-n", "auto", "--maxprocesses=4"]]),
    "lint": ("[lint]", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], LINT_IMPORTS]),
    "docs": ("[docs]", [["docs.make_reference"], ["zensical", "build", "--clean", "--strict"]]),
    "bench": ("[bench]", [["benchmarks.publish"]]),
    "baseline": ("[test]", [[*OURS, "--benchmark-save=baseline"]]),
    "compare": ("[test]", [[*OURS, "--benchmark-compare", "--benchmark-compare-fail=min:15%"]]),
}


def version_of(*command: str | Path) -> str | None:
    """Such as 3.14, or 3.14t without the GIL. It is None if the command does not start a Python."""
    code = "import sysconfig as s; print(s.get_python_version() + s.get_config_var('abi_thread'))"
    try:
        done = subprocess.run([*command, "-c", code], capture_output=True, text=True, check=True)
    except OSError, subprocess.CalledProcessError:
        return None
    return done.stdout.strip()


def python_for(task: str) -> list[str] | None:
    """The command that starts the tested version. The grid can do with any that we support."""
    on_path = [shutil.which(f"python{TESTED}", path=folder) for folder in os.get_exec_path()]
    commands = [[sys.executable], *([path] for path in on_path if path), ["py", f"-{TESTED}"]]
    commands.append(["uv", "run", "--no-project", "--no-python-downloads", "-p", TESTED, "python"])
    found = next((command for command in commands if version_of(*command) == TESTED), None)
    supported = sys.version_info >= tuple(map(int, TESTED.split(".")))
    return found or ([sys.executable] if task == "grid" and supported else None)


def make_venv(python: list[str]) -> None:
    """Make .venv, unless this version of Python has made it."""
    version = version_of(*python)
    stamp = VENV / f"made-by-{version}"
    if not stamp.exists() or version_of(PYTHON) != version:
        subprocess.run([*python, "-m", "venv", "--clear", VENV], check=True)
        stamp.touch()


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
    subprocess.run([PYTHON, "-m", "pip", "install", "-q", "-e", f".{extras}"], cwd=ROOT, check=True)
    for stamp in stamps:
        stamp.write_text(state)


def main(task: str = "", *arguments: str) -> int | str:
    if task not in TASKS:
        return __doc__
    extras, commands = TASKS[task]
    if (python := python_for(task)) is None:
        return f"This needs Python {TESTED}: get it from python.org or `uv python install {TESTED}`"
    try:
        make_venv(python)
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
