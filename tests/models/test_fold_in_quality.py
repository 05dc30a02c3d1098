import numpy as np
import pandas as pd
import pytest
import real_data

import fastlrann as fl


# One fifth of MovieLens is only 122 users, so there each fifth takes a turn.
@pytest.mark.parametrize(
    ("split", "turns"),
    [(real_data.study_split, 5), pytest.param(real_data.gowalla_split, 1, marks=pytest.mark.large)],
)
def test_folded_users_come_close_to_a_refit(split, turns):
    train, test = (part.to_frame() for part in split())
    test = test[test["user"].isin(train["user"]) & test["item"].isin(train["item"])]
    fifths = np.array_split(np.random.default_rng(0).permutation(train["user"].unique()), 5)
    scores = []
    for late in fifths[:turns]:
        is_late = train["user"].isin(late)
        model = fl.fit_bpr(train[~is_late]).fold_in(train[is_late])
        scores.append(fl.evaluate(model, test[test["user"].isin(late)]).per_user["ndcg"])
    folded = pd.concat(scores)
    refitted = fl.evaluate(fl.fit_bpr(train), test).per_user["ndcg"][folded.index]
    print(f"folded in: {folded.mean():.4f}; refitted: {refitted.mean():.4f}")
    assert folded.mean() >= 0.9 * refitted.mean()
