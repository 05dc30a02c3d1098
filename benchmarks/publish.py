"""Run the benchmarks, and write their tables and plot into docs/performance.md.

Arguments go to pytest. A run with arguments refreshes only its own rows, and leaves the others.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks.tables import BY_BUILD, OF_BEST_BUILD, grouped
from fastlrann.runtime.dispatch import VARIANT

ROOT = Path(__file__).parent.parent
PAGE = ROOT / "docs/performance.md"
# These hold us, OpenBLAS, torch and NumPy to what a processor without AVX-512 runs.
AVX2 = {
    "FASTLRANN_KERNELS": "avx2",
    "OPENBLAS_CORETYPE": "Haswell",
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


def run(arguments, build, path):
    pins = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")  # to an older processor's code
    env = {name: value for name, value in os.environ.items() if name not in pins}
    if build != VARIANT:
        env |= AVX2 | {"FASTLRANN_SECOND_RUN": "1"}
    path.parent.mkdir(exist_ok=True)
    command = [sys.executable, "-m", "pytest", f"--benchmark-json={path}", *arguments]
    return subprocess.run(command, cwd=ROOT, env=env).returncode


def results_in(path, build):
    for entry in json.loads(path.read_text() or "{}").get("benchmarks", []):
        notes = entry["extra_info"]
        time = entry["stats"]["median"] / notes.get("per", 1)
        yield {"contest": entry["group"], "time": time, "build": build, **notes}


def plot(results, path):
    races = grouped([r for r in results if "curve" in r], "contest")
    if not races:
        return
    picture = Figure((4.2 * len(races), 3.2), layout="constrained")
    for axes, (contest, sides) in zip(
        picture.subplots(1, len(races), squeeze=False)[0], races.items(), strict=True
    ):
        for side in sides:
            axes.plot(
                *zip(*side["curve"], strict=True),
                "o-",
                label=side["side"].replace("tuned", "implicit's tuned"),
            )
        axes.set(
            xscale="log",
            xlabel="seconds for the whole fit",
            ylabel="test NDCG@10",
            title=contest.partition(", ")[2],
        )
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:g}")
        axes.minorticks_off()
        axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    picture.savefig(path, dpi=110)


def updated(old, new):
    """The old table, with the rows that the new one has replaced or added."""
    old_rows, new_rows = (
        {line.split("|")[1]: line for line in text.splitlines() if line.startswith("|")}
        for text in (old, new)
    )
    if len(new_rows) <= 2:
        return old
    if not old:
        return new
    if new.splitlines()[0] != old.partition("\n")[0]:  # another processor, with other builds
        print(new)
        return old
    return "\n".join((old_rows | new_rows).values()) + "\n"


def write_page(results, whole):
    best, page = [r for r in results if r["build"] == VARIANT], PAGE.read_text()
    for section in (*BY_BUILD, *OF_BEST_BUILD):
        found = re.search(rf"(?s)(?<=<!-- {section.__name__} -->\n).*?(?=<!-- end -->)", page)
        new = section(results if section in BY_BUILD else best) + "\n"
        page = (
            page[: found.start()] + (new if whole else updated(found[0], new)) + page[found.end() :]
        )
    PAGE.write_text(page)
    plot(best, ROOT / "docs/time-to-quality.png")


def main(arguments):
    results = []
    for build in [VARIANT, *["avx2"] * (VARIANT == "avx512")]:
        path = ROOT / f".benchmarks/latest-{build}.json"
        if failed := run(["-o", "testpaths=benchmarks", *arguments], build, path):
            return failed
        results += results_in(path, build)
    write_page(results, whole=not arguments)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
