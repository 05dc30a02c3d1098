"""Which column is the value, what its numbers mean, and what counts as liked."""

import pytest
from zoo import pair_set, pairs, rows

import fastlrann as fl


@pytest.mark.parametrize(
    ("name", "values", "kind"),
    [
        ("user_rating", [5, 1], "rating"),
        ("Book-Rating", [9, 1], "rating"),
        ("rating:float", [5, 1], "rating"),
        ("rating", [1, 1], "rating"),
        ("Feedback", [1, -1], "label"),
        ("clicked", [1, 0], "label"),
        ("Hours", [120.5, 0], "count"),
    ],
)
def test_a_value_column_is_found_by_its_name(load, name, values, kind):
    data = load(f"user,item,price,{name}\n1,10,9,{values[0]}\n1,20,9,{values[1]}\n")
    assert (data.values.tolist(), data.kind, data.columns["value"]) == (values, kind, name)


def test_a_numeric_column_is_never_dropped_in_silence(load):
    content = "order_id,user,item,strength\n7,1,10,5\n8,1,20,2\n"
    with pytest.raises(ValueError, match=r"columns \['strength'\].*value=False"):
        load(content)
    assert load(content, value="strength").values.tolist() == [5, 2]
    assert load(content, value=False).values.tolist() == [1, 1]
    assert load(",InvoiceNo,user,item,note\n0,7,1,10,a\n").values.tolist() == [1]


def test_a_typed_header_is_read_by_position_too(load):
    content = "user_id:token\titem_id:token\trating:float\ttimestamp:float\n1\t10\t5\t100\n"
    assert rows(load(content)) == rows(load(content, user=0, item=1)) == [[1, 10, 5, 100]]


@pytest.mark.parametrize("header", ["user,item,value\n", ""])
@pytest.mark.parametrize(("values", "total"), [([3, -1], 2), ([1, 1, -1], 1)])
def test_what_may_be_a_return_is_a_question(load, header, values, total):
    content = header + "".join(f"1,10,{value}\n" for value in values)
    with pytest.raises(ValueError, match="kind='count'"):
        load(content)
    assert rows(load(content, kind="count")) == [[1, 10, total]]
    assert rows(load(content, kind="rating")) == [[1, 10, -1]]


def test_a_later_zero_does_not_undo_a_click(load):
    assert load("user,item,label,time\n1,10,1,1\n1,10,0,2\n").values.tolist() == [1]
    with pytest.raises(ValueError, match="repeats='last'"):
        load("user,item,liked\n1,10,1\n1,10,0\n")
    assert load("user,item,liked\n1,10,1\n1,10,-1\n").values.tolist() == [-1]


@pytest.mark.parametrize("header", ["user,item,rating\n", ""])
@pytest.mark.parametrize("mark", [0, -1])
def test_what_may_mean_unrated_is_a_question(load, header, mark):
    content = f"{header}1,10,{mark}\n1,20,{mark}\n1,30,3\n1,40,5\n2,10,{mark}\n"
    with pytest.raises(ValueError, match=f"unrated={mark}"):
        load(content).liked()
    data = load(content, unrated=mark)
    assert pair_set(data.liked()) == {(1, 40)} and data.skipped == {"no rating": 3}
    assert (1, 30) in pair_set(load(content, kind="rating").liked())


LOG = "1,10,view\n1,10,View\n1,10,view\n1,20,purchase\n2,10,cart\n"


@pytest.mark.parametrize("header", ["user,item,event\n", "user,item,type\n", ""])
def test_event_types_need_weights(load, header):
    for options in ({}, {"value": 2}):
        with pytest.raises(ValueError, match=r"3 types.*event_weights=\{'cart': 1, 'purchase"):
            load(header + LOG, **options)
    data = load(header + LOG, event_weights={"view": 1, "cart": 0, "Purchase": 5})
    assert rows(data) == [[1, 10, 3], [1, 20, 5]] and sum(data.skipped.values()) == 1
    assert rows(load(header + LOG, event=False)) == [[1, 10, 3], [1, 20, 1], [2, 10, 1]]
    with pytest.raises(ValueError, match=r"line \d: the event type 'cart' has no weight"):
        load(header + LOG, event_weights={"view": 1, "purchase": 5})


def test_an_events_weight_multiplies_its_quantity(load):
    content = "user,item,what,quantity\n1,10,1,2\n1,10,4,3\n"
    assert rows(load(content, event="what", event_weights={1: 1, 4: 10})) == [[1, 10, 32]]


@pytest.fixture
def first():
    return pairs((1, 10, 5), (1, 10, 5), (1, 20, 3), (2, 20, 5), (2, 30, 3), (3, 30, 5), (3, 40, 3))


@pytest.mark.parametrize(
    "batch", ["user,item,rating\n{},30,1", "user,item,rating\n{},30,2", "{},30,1"]
)
def test_low_ratings_that_arrive_alone_are_no_positives(load, tmp_path, fit, first, batch):
    fit(first.liked()).save(tmp_path / "model")
    model = fl.load(tmp_path / "model")
    with pytest.raises(ValueError, match="nothing to evaluate"):
        fl.evaluate(model, load(batch.format(1)).liked())
    for user in (1, 77):
        folded = model.fold_in(load(batch.format(user)).liked())
        assert folded.recommend(99, unknown="popular", candidates=[30]).scores.tolist() == [1]
        assert 30 not in folded.recommend(user).items


def test_high_ratings_that_arrive_alone_are_all_positives(first):
    model, batch = fl.fit_bpr(first.liked()), pairs((1, 30, 5), (1, 40, 4))
    assert fl.evaluate(model, batch.liked(), k=1)["recall"] == 0.5
    # Folding the batch in raises the user's mean to 4.25.
    with pytest.raises(ValueError, match="nothing to evaluate"):
        fl.evaluate(model.fold_in(batch.liked()), pairs((1, 10, 4)).liked(), exclude_seen=False)


def test_a_model_that_knows_no_ratings_takes_no_lone_star_for_a_like(first):
    model = fl.fit_bpr(first.liked().to_frame()[["user", "item"]])
    with pytest.raises(ValueError, match="nothing to evaluate"):
        fl.evaluate(model, pairs((1, 30, 1)).liked())
    assert fl.evaluate(model, pairs((1, 30, 5)).liked())["recall"] == 1


def test_a_test_part_is_judged_by_the_training_means(ratings):
    train, test = ratings.split(0.3, by="user")
    stars, frame = train.to_frame().groupby("user")["rating"], test.to_frame()
    means = stars.mean().where(stars.nunique() > 1, train.values.mean())
    liked = frame[frame["rating"] >= frame["user"].map(means) - 1e-6]
    assert pair_set(test.liked()) == set(zip(liked["user"], liked["item"], strict=True))
