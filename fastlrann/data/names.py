"""The names that people give their columns."""

import re
from collections.abc import Hashable, Sequence
from functools import lru_cache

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
    *("refund", "read", "star", "share", "watch", "save", "bookmark", "download", "comment"),
}
# These are single words of a longer name.
RATING_WORDS = RATING_NAMES | {"grade", "rate", "rated", "mark", "vote"}
COUNT_WORDS = COUNT_NAMES | AMOUNT_NAMES | {"amount", "total", "num", "minutes", "seconds", "price"}
TIME_WORDS = {"time", "timestamp", "ts", "date", "datetime", "dt", "at", "on", "epoch", "created"}
TYPE_WORDS = {"type", "kind", "name"}
ACTION_WORDS = {"event", "action", "feedback", "interaction", "behavior", "behaviour", "activity"}
ATTRIBUTE_WORDS = {"group", "type", "category", "country", "region", "zip", "year", "month", "age"}
LABEL_WORDS = ATTRIBUTE_WORDS - {"age"} | {"sample", "name", "site", "batch", "replicate", "label"}
TAG_WORDS = {"tags", "genre", "genres", "categories", "keywords", "labels", "topics"}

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
    "session": {"session", "visit", "order", "invoice", "basket", "cart", "receipt"},
}
_POSSIBLE = {
    "user": {"person", "viewer", "household", "profile", "cust"},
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
    "session": {"transaction", "checkout", "trip"},
}
ROLES = tuple(_USUAL)
LIKELIHOODS = ("usual", "possible", "in part")
_ID_ENDING = re.compile("(ids?|no|nr|num|number|code|key)$")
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


def words_of(name: Hashable) -> list[str]:
    return [word.casefold() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", str(name))]


def names_dates(name: Hashable) -> bool:
    """Whether numbers under this name may be dates, as under "OrderDate" or "Ordered on"."""
    return "date" in plain(name) or words_of(name)[-1:] in (["on"], ["at"], ["dt"], ["day"])


def weighs_events(name: Hashable) -> bool:
    """Whether a column of values by this name already says what each event is worth."""
    return is_rating_name(name) or plain(name) == "weight"


@lru_cache(4096)
def role_of(name: Hashable, likelihood: str = "usual") -> str | None:
    """The part that a column of this name usually plays, may play, or plays by its last words."""
    word = plain(name)
    if likelihood == "in part":  # such as click_article_id
        last = "".join(words_of(name)[-1 - is_id_name(name) :])
        role = (
            "user"
            if last == "email"
            else role_of(last)
            if is_id_name(name) or last == "sku"
            else None
        )
        return role if role in ("user", "item", "session") else None
    for role, names in (_USUAL if likelihood == "usual" else _POSSIBLE).items():
        stems = {word, _ID_ENDING.sub("", word)} if role in ("user", "item", "session") else {word}
        if stems & names or (role in ("user", "item") and word.removesuffix("s") in names):
            return role
    return "value" if likelihood == "possible" and _OWN_RATING.fullmatch(word) else None


def may_name(name: Hashable, side: str) -> bool:
    """Whether the column could hold the users or the items, if only by their names."""
    roles = roles_in([name]) | roles_in(words_of(name)[:1] if plain(name).endswith("name") else [])
    return side in roles or (side == "item" and plain(name) == "description")


def roles_in(names: Sequence[Hashable]) -> set[str | None]:
    """With no user, a session is one."""
    roles = {role_of(name, likelihood) for name in names for likelihood in LIKELIHOODS}
    return roles | {"user"} if "session" in roles and len(names) > 1 else roles
