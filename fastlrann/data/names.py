"""The names that people give their columns."""

import re
from collections.abc import Hashable

RATING_NAMES = {"rating", "ratings", "stars", "star", "starrating", "overall"}
OPINION_NAMES = {"vote", "liked", "like", "feedback", "thumbs", "recommended", "votedup"}
LOG_NAMES = {"label", "clicked", "click", "isclick", "purchased", "bought", "watched", "converted"}
COUNT_NAMES = {
    *("count", "counts", "plays", "playcount", "quantity", "qty", "clicks", "views"),
    *("purchases", "listens", "weight", "confidence"),
}
AMOUNT_NAMES = {"hours", "hoursplayed", "playtime", "watchtime", "units", "visits", "frequency"}
EVENT_WORDS = {
    *("view", "viewed", "pageview", "pv", "click", "clicks", "impression", "cart", "carts"),
    *("addtocart", "removefromcart", "purchase", "buy", "order", "orders", "transaction"),
    *("checkout", "wishlist", "fav", "favorite", "like", "dislike", "play", "skip", "return"),
    "refund",
}

# A column with a usual name wins over one with a possible name.
_USUAL = {
    "user": {
        *("user", "uid", "username", "customer", "client", "member", "account", "visitor"),
        *("listener", "reviewer", "buyer", "shopper", "player", "reader", "subscriber"),
    },
    "item": {
        *("item", "iid", "product", "movie", "film", "sku", "asin", "isbn", "book", "song"),
        *("track", "artist", "article", "video", "game", "place", "venue", "business", "stock"),
    },
    "value": RATING_NAMES | COUNT_NAMES | {"label", "vote", "value", "score"},
    "time": {
        *("time", "timestamp", "ts", "date", "datetime", "createdat", "orderdate", "invoicedate"),
        *("eventtime", "playedat", "ratedat", "purchasedate", "unixtime"),
    },
    "event": {
        *("event", "eventtype", "eventname", "action", "actiontype", "interactiontype"),
        *("behavior", "behaviour", "behaviortype", "behaviourtype", "activitytype"),
    },
}
_POSSIBLE = {
    "user": {"person", "viewer", "household", "profile", "cust", "session"},
    "item": {
        *("anime", "album", "app", "course", "recipe", "content", "listing", "hotel", "news"),
        *("restaurant", "show", "post", "title", "productname", "itemname", "parentasin"),
    },
    "value": OPINION_NAMES | LOG_NAMES | AMOUNT_NAMES,
    "time": {
        *("eventdate", "eventtimestamp", "ordertime", "orderedat", "purchasedat", "purchasetime"),
        *("transactiondate", "transactiontime", "reviewdate", "unixreviewtime", "ratingdate"),
        *("viewedat", "clickedat", "watchedat", "clicktime", "saledate", "timestampms"),
    },
    "event": set(),
}
ROLES = tuple(_USUAL)
_ID_ENDING = re.compile("(ids?|no|number|code|key|s)$")
_OWN_RATING = re.compile("(?!.*(avg|average|mean|age|content)).*rating")
_LAST_WORD_OF_ID = re.compile(
    r"(.*[\W_])?(?i:ids?|no|nr|num|number|code|key|index|idx|row)|.*[a-z](Id|ID|No|Number|Code|Key)"
    r"|(?i:(order|invoice|session|transaction|event|store|shop|category)(id|no|number))"
    r"|Unnamed: \d+|__index_level_\d+__|"
)


def plain(name: Hashable) -> str:
    """A name without letter case, punctuation, or a type such as RecBole's `:token`."""
    return re.sub(r":(token|float)$|[\W_]", "", str(name)).casefold()


def is_rating_name(name: Hashable) -> bool:
    return plain(name) in RATING_NAMES or plain(name).endswith("rating")


def is_id_name(name: Hashable) -> bool:
    """Whether the column numbers something, such as orders or rows, and so measures nothing."""
    return bool(_LAST_WORD_OF_ID.fullmatch(str(name))) or str(name).endswith(":token")


def role_of(name: Hashable, *, usual: bool = True) -> str | None:
    """The part that a column of this name usually plays, or else the one that it may play."""
    word = plain(name)
    for role, names in (_USUAL if usual else _POSSIBLE).items():
        if word in names or (role in ("user", "item") and _ID_ENDING.sub("", word) in names):
            return role
    return "value" if not usual and _OWN_RATING.fullmatch(word) else None


def roles_in(names: list[str] | list[Hashable]) -> set[str | None]:
    return {role_of(name) or role_of(name, usual=False) for name in names}
