import numpy as np
import pytest
import real_data

import fastlrann as fl


def folded_and_refitted(train, test, p):
    """NDCG@10 of a fifth of the users: folded into a model that lacks them, and in a full fit."""
    frame, held = train.to_frame(), test.to_frame()
    late = np.random.default_rng(0).permutation(train.user_ids)[: train.shape[0] // 5]
    is_late = frame["user"].isin(late)
    folded = fl.fit_bpr(frame[~is_late], p).fold_in(frame[is_late])
    held = held[held["user"].isin(frame["user"][is_late]) & held["item"].isin(frame["item"])]
    return [fl.evaluate(model, held)["ndcg"] for model in (folded, fl.fit_bpr(frame, p))]


@pytest.mark.parametrize("split", [real_data.study_split, real_data.gowalla_split])
def test_folded_users_come_close_to_a_refit(split, record_property):
    folded, refitted = folded_and_refitted(*split(), 32)
    record_property("share", folded / refitted)
    assert folded >= 0.9 * refitted
