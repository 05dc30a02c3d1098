"""A made-up shop, with times, baskets, repeat purchases, seasons and new products."""

import numpy as np
import pandas as pd

from fastlrann.runtime.checks import as_seed, whole

_SHELVES = {
    "tea": "green tea, black tea, mint tea, teapot, tea strainer, mug",
    "coffee": "coffee beans, ground coffee, filter papers, grinder, moka pot, espresso cup",
    "baking": "flour, yeast, cake tin, rolling pin, icing sugar, whisk",
    "pasta": "spaghetti, penne, pesto, tomato sauce, olive oil, colander",
    "garden": "trowel, seed tray, compost, watering can, twine, plant pot",
    "pets": "dog biscuits, cat food, lead, pet bowl, chew toy, pet brush",
    "desk": "notebook, pencil set, fountain pen, ink, envelopes, desk lamp",
    "bath": "soap, shampoo, towel, sponge, bath salts, bath mat",
    "party": "candles, balloons, napkins, bunting, paper cups, gift wrap",
    "camping": "lantern, flask, tent pegs, sleeping mat, camp stove, compass",
}
_RANGES = ("Basic", "Classic", "Deluxe", "Eco", "Family", "Mini", "Nordic", "Rustic")
_DAYS, _ORDERS_EACH, _LINES = 366, 6, 6
MAX_CUSTOMERS = 20_000


def shop(customers: int = 2000, seed: int | None = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Make the order lines of a shop for the year 2024, and the table of its 480 products.

    Each customer favours a few categories and one range, and buys some products again. Categories
    have seasons, and a third of the products are launched during the year.

    Parameters
    ----------
    customers : int
        At most 20,000. For larger data, use `synthetic`.
    seed : int
        The same seed gives the same result.

    Examples
    --------
    >>> orders, products = fl.datasets.shop(50)
    >>> list(orders), list(products)
    (['customer', 'sku', 'quantity', 'date'], ['sku', 'title', 'category', 'range'])
    """
    customers = whole("customers", customers, 1, MAX_CUSTOMERS)
    rng, products = np.random.default_rng(as_seed(seed)), _products()
    who = rng.choice(customers, customers * _ORDERS_EACH, p=rng.dirichlet([2] * customers))
    days = np.sort(rng.uniform(0, _DAYS, len(who)))
    appeal = _appeal(rng, products, customers, who, days)
    # With Gumbel noise added, the highest scores are a draw in proportion to exp(appeal).
    picks = np.argsort(-(appeal + rng.gumbel(size=appeal.shape)))[:, :_LINES]
    order, line = np.nonzero(np.arange(_LINES) < rng.integers(2, _LINES + 1, (len(who), 1)))
    dates = pd.Timestamp("2024-01-01") + pd.to_timedelta(days[order], "D")
    orders = {
        "customer": who[order] + 1,
        "sku": products["sku"].to_numpy()[picks[order, line]],
        "quantity": rng.geometric(0.7, len(order)),
        "date": dates.floor("min"),
    }
    return pd.DataFrame(orders), products


def _products() -> pd.DataFrame:
    rows = [
        (f"{style} {thing}", shelf, style)
        for shelf, things in _SHELVES.items()
        for thing in things.split(", ")
        for style in _RANGES
    ]
    products = pd.DataFrame(rows, columns=["title", "category", "range"])
    products.insert(0, "sku", [f"P{n + 1:03}" for n in range(len(rows))])
    return products


def _appeal(
    rng: np.random.Generator,
    products: pd.DataFrame,
    customers: int,
    who: np.ndarray,
    days: np.ndarray,
) -> np.ndarray:
    """The logarithm of each product's odds in each order."""
    count, (shelf, style) = (
        len(products),
        (products[c].factorize()[0] for c in ("category", "range")),
    )
    tastes = np.log(rng.dirichlet([0.25] * len(_SHELVES), customers) + 0.004)[:, shelf]
    tastes += 1.5 * (rng.integers(len(_RANGES), size=(customers, 1)) == style)
    tastes += rng.normal(0, 1, tastes.shape)  # favourites, which are bought again
    seasons = np.cos(2 * np.pi * (days[:, None] / _DAYS - rng.random(len(_SHELVES))))[:, shelf]
    ages = days[:, None] - np.where(rng.random(count) < 1 / 3, rng.uniform(0, _DAYS, count), -_DAYS)
    freshness = np.where(ages < 0, -np.inf, np.exp(-ages.clip(0) / 30))
    return tastes[who] + rng.normal(0, 0.7, count) + 0.8 * seasons + freshness
