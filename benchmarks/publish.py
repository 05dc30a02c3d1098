"""Run the benchmarks, and write their tables and plot into docs/performance.md.

Arguments go to pytest. A run with arguments refreshes only its own rows, and leaves the others.
"""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks import OURS
from benchmarks.classics import CLASSICS

ROOT = Path(__file__).parent.parent
LATEST, PAGE = ROOT / ".benchmarks/latest.json", ROOT / "docs/performance.md"


def run(arguments):
    LATEST.parent.mkdir(exist_ok=True)
    # These two pin OpenBLAS to an older processor's code.
    env = {
        k: v for k, v in os.environ.items() if k not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    }
    command = [
        sys.executable,
        "-m",
        "pytest",
        "-o",
        "testpaths=benchmarks",
        f"--benchmark-json={LATEST}",
    ]
    subprocess.run([*command, *arguments], cwd=ROOT, env=env, check=True)
    results = []
    for entry in json.loads(LATEST.read_text())["benchmarks"]:
        notes = entry["extra_info"]
        time = entry["stats"]["median"] / notes.get("per", 1)
        results.append({"contest": entry["group"], "time": time, **notes})
    return results


def duration(time):
    return f"{time:.3g} s" if time >= 0.9995 else f"{time * 1000:.3g} ms"


def figure(quality):
    if isinstance(quality, list):
        return " / ".join(map(figure, quality))
    if quality > 1000:
        return f"{quality:,.0f}"
    return f"{quality:.4f}" if quality > 1e-3 else f"{quality:.1e}"


def against(target, ratio):
    return f"{target}{' (missed)' * bool(ratio < target)}" if target else ""


def table(header, rows):
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in [header, ["---"] * len(header), *rows]
    )


def grouped(results, key):
    groups = {}
    for result in results:
        groups.setdefault(result[key], []).append(result)
    return groups


def merged(parts):
    """One side of a contest, whose parts' times add up."""
    side = parts[0] | {"time": sum(part["time"] for part in parts)}
    if len(parts) > 1 and "quality" in side:
        side["quality"] = np.mean([part["quality"] for part in parts])
    return side


def speed(results):
    rows = []
    for contest, entries in grouped([r for r in results if "table" not in r], "contest").items():
        sides = {name: merged(parts) for name, parts in grouped(entries, "side").items()}
        ours, peers = sides.pop(OURS, None), sorted(sides.values(), key=lambda side: side["time"])
        if ours and peers:
            ratio = peers[0]["time"] / ours["time"]
            qualities = ", ".join(
                figure(side["quality"]) for side in (ours, *peers) if "quality" in side
            )
            rows.append([
                contest,
                duration(ours["time"]),
                "; ".join(f"{peer['side']} {duration(peer['time'])}" for peer in peers),
                f"**{ratio:,.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}**",
                against(ours["target"], ratio),
                f"{ours['metric']} {qualities}" if qualities else "",
            ])  # fmt: skip
    return table(
        ["Whole call", "Ours", "Against", "Ratio", "Target", "Quality: ours, theirs"], rows
    )


def classics(results):
    rows, leads = [], {"random": [], "time": []}
    for task, entries in grouped([r for r in results if "task" in r], "task").items():
        sides = {entry["side"]: entry for entry in entries}
        if (ours := sides.pop(OURS, None)) and sides:
            [theirs] = sides.values()
            lead = ours["quality"] / max((best := theirs["classics"]).values())
            leads["random" if task.endswith("random") else "time"].append(lead)
            rows.append([
                task,
                *(f"{best[name]:.3f}" if name in best else "" for name in CLASSICS),
                f"{ours['quality']:.3f}",
                f"**{lead:.2f}**",
                duration(ours["time"]),
                f"{theirs['time'] / ours['time']:.1f}",
            ])  # fmt: skip
    for how, target in (("random", 1.1), ("time", 1.12)):
        if leads[how]:
            mean = np.exp(np.log(leads[how]).mean())
            cell = f"**{mean:.3f}**; target {against(target, mean)}"
            rows.append([f"Geometric mean, {how}", *[""] * (len(CLASSICS) + 1), cell, "", ""])
    return table(["NDCG@10", *CLASSICS, "`fl.fit`", "Lead", "Our time", "ALS's over ours"], rows)


def record(results):
    rows = [
        ["`fl.fit(effort=4)`", *map(figure, r["figures"].values()), duration(r["time"])]
        for r in results
        if r.get("table") == "record"
    ]
    return table(["Gowalla", "Recall@20", "NDCG@20", "Time"], rows)


def tuning(results):
    rows = [
        [
            r["contest"],
            *(figure(r[name]) for name in ("default", "quality", "hindsight")),
            f"**{r['quality'] / r['hindsight']:.3f}**",
            duration(r["time"]),
        ]
        for r in results
        if r.get("table") == "tuning"
    ]
    return table(["NDCG@10 of `fit_bpr`", "Default", "Tuned", "Hindsight", "Share", "Time"], rows)


def baskets(results):
    own = [result for result in results if result.get("table") == "baskets"]
    rows = [[r["contest"], *(f"{share:.1%}" for share in r["shares"].values())] for r in own]
    return table(["Share of NDCG@10", *(own[0]["shares"] if own else [])], rows)


def new_items(results):
    own = [result for result in results if result.get("table") == "new"]
    rows = [[r["side"], figure(r["quality"]), duration(r["time"])] for r in own]
    return table(["New items", "NDCG@10", "Fit"], rows)


def daily(results):
    rows = [
        [
            r["contest"],
            *map(figure, r["figures"]),
            f"**{r['figures'][1] / r['figures'][2]:.1%}**",
            duration(np.mean(r["folds"])),
            f"**{r['time'] / np.mean(r['folds']):.0f}**",
        ]
        for r in results
        if r.get("table") == "daily"
    ]
    header = ["NDCG@10", "Not updated", "Folded in", "Refit", "Share", "A batch", "Refit over it"]
    return table(header, rows)


def reading(results):
    rows = []
    own = [result for result in results if result.get("table") == "reading"]
    for contest, entries in grouped(own, "contest").items():
        sides = {entry["side"]: entry for entry in entries}
        if {OURS, "pandas"} <= sides.keys():
            ours, ratio = sides[OURS], sides["pandas"]["time"] / sides[OURS]["time"]
            rows.append([
                contest,
                duration(ours["time"]),
                duration(sides["pandas"]["time"]),
                f"**{ratio:.2f}**",
                against(ours["target"], ratio),
                duration(ours["merge"]),
                f"{ours['memory']:.1f}",
            ])  # fmt: skip
    header = ["Reading a CSV file", "Ours", "pandas", "Ratio", "Target", "Merging", "Peak memory"]
    return table(header, rows)


def defaults(results):
    groups = grouped([r for r in results if r.get("table") == "defaults"], "side")
    cells = {
        side: {r["contest"]: f"{figure(r['quality'])} in {duration(r['time'])}" for r in entries}
        for side, entries in groups.items()
    }
    frame = pd.DataFrame(cells).T.fillna("")
    return table(["NDCG@10", *frame.columns], frame.reset_index().values.tolist())


def networks(results):
    scored = grouped([r for r in results if r["contest"].startswith("Scoring all pairs")], "part")
    ratios = {
        part: max(r["time"] for r in rs if r["side"] != OURS) / rs[0]["time"]
        for part, rs in scored.items()
        if len(rs) > 1
    }
    rates = [
        [r.get("part", "sgemm, 2048 x 2048"), f"{r['flop'] / r['time'] / 1e9:.0f}"]
        for r in results
        if "flop" in r
    ]
    lead = ""
    if ratios:
        worst = min(ratios, key=ratios.get)
        lead = f"The smallest lead over torch in scoring is {ratios[worst]:.1f}x, for {worst}.\n\n"
    return (lead + table(["One thread", "GFLOP/s"], rates)).replace("'", "")


def scale(results):
    rows = [
        [
            f"{s['millions']} million",
            *map(duration, (r["time"], s["evaluate"], s["recommend"])),
            f"{s['bytes']:.1f}",
        ]
        for r in results
        if (s := r.get("scale"))
    ]
    return table(
        ["Interactions", "Fit", "Evaluate", "Recommend", "Peak bytes an interaction"], rows
    )


def growth(results):
    rows = [
        [size, duration(time), f"{peak / 1e9:.2f} GB", f"{extra:.0f}"]
        for result in results
        for size, (time, peak, extra) in result.get("sizes", {}).items()
    ]
    return table(["Call and events", "Time", "Peak memory", "Bytes an event"], rows)


def threads(results):
    rows = [
        [r["contest"], r["groups"], duration(r["one_thread"]), duration(r["set_up"])]
        + [f"{blocks:.0f}x, {whole:.0f}x" for blocks, whole in r["speed_ups"].values()]
        for r in results
        if r.get("table") == "threads"
    ]
    return table(
        [
            "Estimate",
            "Groups",
            "One thread",
            "Serial set-up",
            "16 threads: epoch, fit",
            "64 threads: epoch, fit",
        ],
        rows,
    )


def seeds(results):
    rows = [
        [
            r["side"],
            *(f"{f(r['means']):.4f}" for f in (np.mean, lambda m: np.std(m, ddof=1), min, max)),
        ]
        for r in results
        if r.get("table") == "seeds"
    ]
    return table(["Fitted by", "Mean", "Deviation", "Lowest", "Highest"], rows)


def plot(results):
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
    picture.savefig(ROOT / "docs/time-to-quality.png", dpi=110)


def updated(old, new):
    """The old table, with the rows that the new one has replaced or added."""
    old_rows, new_rows = (
        {line.split("|")[1]: line for line in text.splitlines() if line.startswith("|")}
        for text in (old, new)
    )
    if len(new_rows) <= 2:
        return old
    if not new.startswith("|") or new.splitlines()[0] != old.partition("\n")[0]:
        return new
    return "\n".join((old_rows | new_rows).values()) + "\n"


def main():
    results, page = run(sys.argv[1:]), PAGE.read_text()
    for section in (
        speed,
        classics,
        record,
        tuning,
        baskets,
        new_items,
        daily,
        reading,
        defaults,
        networks,
        scale,
        growth,
        threads,
        seeds,
    ):
        found = re.search(rf"(?s)(?<=<!-- {section.__name__} -->\n).*?(?=<!-- end -->)", page)
        new = section(results) + "\n"
        new = updated(found[0], new) if sys.argv[1:] else new
        page = page[: found.start()] + new + page[found.end() :]
    PAGE.write_text(page)
    plot(results)


if __name__ == "__main__":
    main()
