"""Use every kind of model and the shell through an installed wheel, in an empty folder.

Any deprecation that our code runs into is an error.
"""

import warnings
from pathlib import Path

for category in (DeprecationWarning, PendingDeprecationWarning, FutureWarning):
    warnings.filterwarnings("error", category=category, module=r"fastlrann|__main__")

import fastlrann as fl  # noqa: E402
from fastlrann.cli import main  # noqa: E402
from fastlrann.models.kinds import KINDS  # noqa: E402

fl.show_config()
for name in ("py.typed", "_kernels.pyi", "grid/report.html.jinja", "study/presets/quick.toml"):
    assert Path(fl.__file__).parent.joinpath(name).exists(), name

orders, products = fl.datasets.shop(100)
orders[:-200].to_csv("orders.csv", index=False)
orders[-200:].to_parquet("later.parquet")
products.to_json("products.jsonl", orient="records", lines=True)
orders.pivot_table("quantity", "customer", "sku").iloc[:30, :20].to_csv("table.csv")
Path("grid.toml").write_text("seeds = 1\n[popular]\n")

commands = ["grid --config grid.toml --jobs 1 --data orders.csv", "nmf table.csv -p 2"]
for name, kind in KINDS.items():
    quick = " --epochs 2" * kind.takes("epochs")
    commands += [
        f"fit orders.csv --model {name} --items products.jsonl --holdout 0.2 --out model{quick}",
        "evaluate model later.parquet --out report.xlsx",
        "fold-in model later.parquet --out model",
        "recommend model --max-per category=2 --novelty 0.3 --out lists.csv.zst",
        "recommend model --basket P004 P028 --out basket.json",
        "similar model --out similar.parquet",
        "explain model --user 17 --item P004",
        "info model",
    ]
for command in commands:
    assert main(command.split()) == 0, command
assert len(fl.read("lists.csv.zst")) == 10 * len(fl.load("model").user_ids)
