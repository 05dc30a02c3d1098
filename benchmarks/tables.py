"""Turn the benchmarks' results into tables. Each result names the `build` of the kernels it ran."""

import numpy as np
import pandas as pd

from benchmarks import OURS
from benchmarks.classics import CLASSICS

BUILDS = {"avx512": "AVX-512", "avx2": "AVX2", "baseline": "Baseline"}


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


def of_table(results, name):
    return [result for result in results if result.get("table") == name]


def race(entries):
    """Our side, and the others from the fastest on."""
    sides = {name: merged(parts) for name, parts in grouped(entries, "side").items()}
    return sides.pop(OURS, None), sorted(sides.values(), key=lambda side: side["time"])


def lead(entries):
    ours, peers = race(entries)
    return peers[0]["time"] / ours["time"] if ours and peers else None


def shown(ratio):
    return "" if ratio is None else f"**{ratio:,.{2 if ratio < 3 else 1 if ratio < 100 else 0}f}**"


def speed(results):
    rows, builds = [], list(grouped(results, "build"))
    for contest, entries in grouped(of_table(results, None), "contest").items():
        runs = grouped(entries, "build")
        ours, peers = race(runs.get(builds[0], []))
        if ours and peers:
            ratios = [lead(runs.get(build, [])) for build in builds]
            qualities = ", ".join(
                figure(side["quality"]) for side in (ours, *peers) if "quality" in side
            )
            rows.append([
                contest,
                duration(ours["time"]),
                "; ".join(f"{peer['side']} {duration(peer['time'])}" for peer in peers),
                *map(shown, ratios),
                against(ours["target"], min(filter(None, ratios))),
                f"{ours['metric']} {qualities}" if qualities else "",
            ])  # fmt: skip
    names = [BUILDS[build] for build in builds]
    return table(["Whole call", "Ours", "Against", *names, "Target", "Quality: ours, theirs"], rows)


def classics(results):
    rows, leads = [], {"random": [], "time": []}
    ours = {result["task"]: result["quality"] for result in results if "task" in result}
    for result in of_table(results, "classics"):
        task, best = result["contest"], result["classics"]
        if task in ours:
            leads["random" if task.endswith("random") else "time"].append(
                ratio := ours[task] / max(best.values())
            )
            cells = [f"{best[name]:.3f}" if name in best else "" for name in CLASSICS]
            rows.append([task, *cells, f"{ours[task]:.3f}", f"**{ratio:.2f}**"])
    for how, target in (("random", 1.1), ("time", 1.12)):
        if leads[how]:
            mean = np.exp(np.log(leads[how]).mean())
            cell = f"**{mean:.3f}**; target {against(target, mean)}"
            rows.append([f"Geometric mean, {how}", *[""] * (len(CLASSICS) + 1), cell])
    return table(["NDCG@10", *CLASSICS, "`fl.fit`", "Lead"], rows)


def next_item(results):
    rows = [
        [f"{r['contest']}, {r['side']}", duration(r["time"]), *map(figure, r["figures"])]
        for r in of_table(results, "next")
    ]
    return table(["Data and model", "Fit", "Hit rate", "MRR", "NDCG"], rows)


def sequence(results):
    rows = []
    for contest, entries in grouped(of_table(results, "sequence"), "contest").items():
        ours, peers = race(entries)
        if ours and peers:
            share = f"{ours['work'] / ours['time'] / ours['limit']:.0%}"
            losses = f"{ours['quality']:.2f}, {peers[0]['quality']:.2f}"
            rows.append([contest, duration(ours["time"]), shown(lead(entries)), share, losses])
    return table(
        ["Sequence factors", "Ours", "Against torch", "Of sgemm", "Loss: ours, torch"], rows
    )


def server(results):
    rows = [[r["side"], f"{r['rate']:,.0f}", r["p99"]] for r in of_table(results, "server")]
    return table(["Server", "Baskets a second", "p99"], rows)


def readers(results):
    rows = [[r["contest"], *map(figure, r["figures"])] for r in of_table(results, "readers")]
    new = ["New: ours", "Best segments", "LightFM"]
    return table(["NDCG@10", *new, "Known: with the table", "Without"], rows)


def buyers(results):
    rows = [
        [r["contest"], *map(figure, r["figures"]), shown(np.divide(*r["figures"]))]
        for r in of_table(results, "buyers")
    ]
    return table(["Precision", "`users_for`", "Busiest users", "Lead"], rows)


def record(results):
    rows = [
        ["`fl.fit(effort=4)`", *map(figure, r["figures"].values()), duration(r["time"])]
        for r in of_table(results, "record")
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
        for r in of_table(results, "tuning")
    ]
    return table(["NDCG@10 of `fit_bpr`", "Default", "Tuned", "Hindsight", "Share", "Time"], rows)


def baskets(results):
    own = of_table(results, "baskets")
    rows = [[r["contest"], *(f"{share:.1%}" for share in r["shares"].values())] for r in own]
    return table(["Share of NDCG@10", *(own[0]["shares"] if own else [])], rows)


def new_items(results):
    own = of_table(results, "new")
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
        for r in of_table(results, "daily")
    ]
    header = ["NDCG@10", "Not updated", "Folded in", "Refit", "Share", "A batch", "Refit over it"]
    return table(header, rows)


def reading(results):
    rows = []
    own = of_table(results, "reading")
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
    groups = grouped(of_table(results, "defaults"), "side")
    cells = {
        side: {r["contest"]: f"{figure(r['quality'])} in {duration(r['time'])}" for r in entries}
        for side, entries in groups.items()
    }
    frame = pd.DataFrame(cells).T.fillna("")
    return table(["NDCG@10", *frame.columns], frame.reset_index().values.tolist())


def networks(results):
    """For each network and build, its lead in scoring and its rate as a share of sgemm's."""
    rows, builds = {}, grouped(results, "build")
    for run in builds.values():
        limits = [r["flop"] / r["time"] for r in of_table(run, "reference")]
        scored = [r for r in run if r["contest"].startswith("Scoring all pairs")]
        for network, entries in grouped(scored, "part").items():
            ours = race(entries)[0]
            share = [ours["flop"] / ours["time"] / limit for limit in limits if ours.get("flop")]
            cells = [shown(lead(entries)), f"{share[0]:.0%}" if share else ""]
            rows.setdefault(network, [network.strip("()").replace("'", "")]).extend(cells)
    header = [name for build in builds for name in (BUILDS[build], "Share of sgemm")]
    return table(["Inputs, layers, activation", *header], rows.values())


def limits(results):
    rows = []
    for name, entries in grouped(of_table(results, "limits"), "contest").items():
        rates = [(entry["work"] / entry["time"], entry) for entry in entries]
        cells = [f"{rate / 1e9:.0f} {r['unit']}, **{rate / r['limit']:.0%}**" for rate, r in rates]
        rows.append([name, *cells])
    return table(["One thread", *(BUILDS[build] for build in grouped(results, "build"))], rows)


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
        for r in of_table(results, "threads")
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
    rows = []
    for result in of_table(results, "seeds"):
        means = np.array(result["means"])
        spread = (means.std(ddof=1), means.min(), means.max()) if len(means) > 1 else ()
        cells = [f"{value:.4f}" for value in (means.mean(), *spread)] + [""] * (3 - len(spread))
        rows.append([result["side"], len(means), *cells])
    return table(["Fitted by", "Seeds", "Mean", "Deviation", "Lowest", "Highest"], rows)


def calls(results):
    rows = []
    for name, entries in grouped(of_table(results, "calls"), "contest").items():
        times = {entry["side"]: entry["time"] for entry in entries}
        if len(times) == 3:
            growth = times["tenfold"] / times["usual"]
            rows.append([name, *map(duration, times.values()), f"{growth:.0f}"])
    return table(["Call", "Small", "Usual", "Tenfold", "Growth"], rows)


def starts(results):
    rows = [[r["contest"], duration(r["time"]), r["target"]] for r in of_table(results, "starts")]
    return table(["A new process", "Time", "Target"], rows)


def tenfold(results):
    rows = [
        [
            r["contest"],
            "{:,} to {:,}".format(*r["pairs"]),
            "{} to {}".format(*r["negatives"]),
            f"**{r['time'] / r['small']:.1f}**; NDCG@10 {figure(r['quality'])}",
            f"{r['fewer'] / r['small']:.1f}; NDCG@10 {figure(r['fewer_quality'])}",
        ]
        for r in of_table(results, "tenfold")
    ]
    header = [
        "Data",
        "Pairs",
        "Default `negatives`",
        "Growth in time",
        "With the smaller `negatives`",
    ]
    return table(header, rows)


# These compare the builds, and the rest show the best one.
BY_BUILD = speed, networks, limits
OF_BEST_BUILD = (
    *(classics, next_item, sequence, record, tuning, baskets, new_items, daily, reading, defaults),
    *(server, readers, buyers),
    *(scale, growth, threads, seeds, calls, starts, tenfold),
)
