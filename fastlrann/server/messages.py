"""What requests and answers hold. FastAPI checks requests by these, and describes them."""

from datetime import datetime
from typing import Annotated, Literal

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, StrictBool, StrictInt, StrictStr

MOST_K, MOST_IDS, MOST_RULES = 1000, 100_000, 100
type Id = StrictInt | StrictStr
type Value = StrictBool | StrictInt | float | StrictStr
type IdList = Annotated[list[Id], Field(max_length=MOST_IDS)]
type Few[T] = Annotated[dict[str, T], Field(max_length=MOST_RULES)]


class Wanted(BaseModel):
    """The arguments of `recommend`, for one user, one basket, both or neither."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    user: Id | None = None
    items: IdList = Field([], validation_alias=AliasChoices("items", "item", "session"))
    k: StrictInt = Field(10, ge=1, le=MOST_K)
    offset: StrictInt = Field(0, ge=0, le=MOST_K)
    candidates: IdList | None = None
    exclude: IdList | None = None
    exclude_seen: StrictBool | Literal["positives"] | None = None
    unknown: Literal["error", "popular"] = "popular"
    unknown_items: Literal["error", "ignore"] = "error"
    where: Few[Value | list[Value] | dict[Literal["min", "max"], Value]] | None = None
    boost: Few[Few[float]] | None = None
    max_per: Few[StrictInt] | None = None
    novelty: float = Field(default=0, ge=0, le=100)
    titles: StrictBool = False


class Asked(BaseModel):
    """The query of `GET /recommend`."""

    user: str = ""
    item: list[str] = []
    k: int = Field(default=10, ge=1, le=MOST_K)
    offset: int = Field(default=0, ge=0, le=MOST_K)
    titles: bool = False


class Listing(BaseModel):
    """The items, best first. With `titles`, also their titles and their ids as text."""

    items: list[Id]
    scores: list[float]
    titles: list[str] | None = None
    labels: list[str] | None = None


class Health(BaseModel):
    """It is "stale" while the file does not open, and the last good model is served."""

    status: Literal["ok", "stale"]
    model: str
    kind: str
    saved: datetime
    users: int
    items: int


class Refusal(BaseModel):
    detail: str
