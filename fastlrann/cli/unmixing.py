"""`fastlrann nmf`."""

import tomllib
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd

import fastlrann as fl
from fastlrann.cli.inputs import check_output
from fastlrann.cli.messages import say
from fastlrann.grid.orders import read_order
from fastlrann.io.files import atomic_write
from fastlrann.io.frame_files import read_numbers
from fastlrann.io.writing import write_table
from fastlrann.runtime.checks import one_of
from fastlrann.runtime.extras import extra_needed, has_extra
from fastlrann.training.settings import StoredSettings

_KEYS = ("p", "sum_to_one", "bounds", "fixed", "l1", "l2", "epochs", "item_order", "user_order")
_TABLES = ("user_factors.csv", "item_factors.csv", "reconstruction.csv")


def nmf(arguments: Namespace) -> None:
    source = Path(arguments.file).expanduser()
    folder = Path(arguments.out or f"{source.name.partition('.')[0]}-nmf").expanduser()
    if folder.exists():
        for name in (*_TABLES, "components.png", "nmf.model"):
            check_output(str(folder / name), arguments.file)
    table, notes = read_numbers(source)
    for note in notes:
        say(note)
    missing = int(table.isna().sum().sum())
    say(f"Read {len(table):,} rows and {table.shape[1]:,} columns, with {missing:,} cells missing")
    options = _constraints(arguments.constraints, table)
    options.setdefault("p", "auto")
    options |= {} if arguments.p is None else {"p": arguments.p}
    model = fl.fit_nmf(table, **options, seed=arguments.seed, threads=arguments.threads)
    if len(model.trials):
        print(model.trials.to_string(index=False, float_format="{:.4g}".format))
    reconstruction = pd.DataFrame(model.reconstruct())
    error = np.sqrt(np.nanmean((reconstruction.to_numpy() - table.to_numpy()) ** 2))
    print(f"With p={model.p}, the RMSE on the table's own cells is {error:.4g}")
    if not model.converged:
        say("The fit had not yet converged; raise epochs in the constraints file")

    folder.mkdir(parents=True, exist_ok=True)
    frames = zip(
        _TABLES, (*model.factor_frames(), reconstruction), ("user", "item", "user"), strict=True
    )
    for name, frame, side in frames:
        labelled = frame.reset_index(names=frame.index.name or side, allow_duplicates=True)
        write_table(labelled.rename(columns=str), folder / name)
    model.save(folder / "nmf.model")
    written = list(_TABLES)
    if has_extra("report"):
        with atomic_write(folder / "components.png") as file:
            model.plot().savefig(file, format="png", dpi=130)
        written.append("components.png")
    else:
        say(extra_needed("report", "A picture of the components"))
    say(f"Wrote {', '.join(written)} and nmf.model to {folder}")


def _constraints(path: str | None, table: pd.DataFrame) -> StoredSettings:
    """The arguments of `fit_nmf` that the TOML file holds."""
    if path is None:
        return {}
    try:
        options = tomllib.loads(Path(path).expanduser().read_text("utf-8-sig"))
        for key in options:
            one_of("each key", key, _KEYS)
        for side in ("user", "item"):
            if (key := f"{side}_order") in options:
                options[key] = read_order(options[key], fl.NMF.read(table), side)
        if not isinstance(fixed := options.get("fixed", {}), dict) or not all(
            map(str.isdecimal, fixed)
        ):
            raise ValueError("under [fixed], write a component's number and its values: 0 = [..]")
        return options | {"fixed": {int(k): values for k, values in fixed.items()}}
    except (ValueError, TypeError) as error:
        raise ValueError(f"{path}: {error}") from None
