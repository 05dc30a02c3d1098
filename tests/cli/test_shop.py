"""A real shop's last month, played from the shell."""

import io

import pandas as pd
import pytest
import real_data

import fastlrann as fl
from fastlrann.cli import main


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.large
def test_daily_updates_beat_popularity_and_a_stale_model(tmp_path, monkeypatch, capsys):
    orders = pd.read_csv(real_data.path_of("online-retail/orders.csv.gz"), dtype=str)
    monkeypatch.chdir(tmp_path)

    def run(*words):
        assert main(list(map(str, words))) == 0, capsys.readouterr().err
        out = capsys.readouterr().out
        return pd.read_csv(io.StringIO(out), dtype={"item": str}) if out else None

    table = orders.dropna().drop_duplicates("StockCode")[["StockCode", "Description"]]
    table.assign(kind=table["Description"].str.split().str[-1]).to_csv("items.csv", index=False)
    days = orders["InvoiceDate"].str[:10]
    orders[days < "2011-11-10"].to_csv("past.csv", index=False)
    run("fit", "past.csv", "--items", "items.csv", "--effort", 0.5, "--out", "stale.model")
    past, current, hits = fl.read("past.csv"), "stale.model", {}
    rivals = {"stale": fl.load("stale.model"), "popular": fl.fit_popular(past, items="items.csv")}

    for _, today in orders[days >= "2011-11-10"].groupby(days):
        today.to_csv("today.csv", index=False)
        bought = fl.read("today.csv").filter(users=past.user_ids).to_frame().query("count > 0")
        users, model = bought["user"].unique(), fl.load(current)
        served = run("recommend", current, "--users", *users, "--max-per", "kind=2")
        lists = {"updated": served}
        owned = {
            user: model.item_ids[model.seen.hidden.row(row)]
            for user, row in zip(users, model.seen.users.rows(users), strict=True)
        }
        for name, rival in rivals.items():  # they too are spared what was bought since
            lists[name] = rival.recommend(users, exclude=owned, max_per={"kind": 2}).to_frame()
        for name, frame in lists.items():
            hits[name] = hits.get(name, 0) + len(frame.merge(bought, on=["user", "item"]))
        run("fold-in", current, "today.csv", "--out", current := "shop.model")
    assert hits["updated"] > hits["stale"] > 1.5 * hits["popular"]

    basket = run("recommend", current, "--basket", "22697", "22699", "gone", "--max-per", "kind=2",
                 "--columns", "Description", "kind")  # fmt: skip
    assert len(basket) == 10 and basket["kind"].value_counts().max() == 2
    assert basket["Description"][:5].str.contains("REGENCY").sum() >= 2
    assert "REGENCY" in run("similar", current, "--items", "22697", "-k", 1)["Description"][0]
    user, item, score = run("recommend", current, "--users", 12347, "-k", 1).iloc[0, :3]
    reasons = run("explain", current, "--user", user, "--item", item)
    assert reasons["contribution"].sum() == pytest.approx(score, abs=1e-4) and len(reasons) > 5
