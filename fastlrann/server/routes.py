"""The routes. A list takes less time than a thread would, so they run on the event loop."""

import re
from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib import metadata, resources
from typing import Annotated
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
from fastapi import Depends, FastAPI, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse
from fastapi.security import HTTPBearer
from pydantic import ValidationError
from pydantic_core import to_json
from starlette.middleware.body_limit import RequestBodyLimitMiddleware

from fastlrann.data.ids import Ids
from fastlrann.data.item_table import described
from fastlrann.models.base import Model
from fastlrann.runtime.errors import UnknownIdError
from fastlrann.server.access import Access, Guard
from fastlrann.server.batching import Batcher
from fastlrann.server.messages import MOST_K, Asked, Health, Listing, Refusal, Wanted
from fastlrann.server.watching import Watched

MOST_BODY, _MOST_REASONS = 2**20, 100
_INTEGER = re.compile(r"-?[0-9]{1,20}")
type Length = Annotated[int, Query(ge=1, le=MOST_K)]


def _typed(given: Sequence[int | str], ids: Ids) -> list[int | str]:
    """Ids in the model's type, since a query has only text."""
    if ids.kind == "text":
        return [str(each) for each in given]
    for each in given:
        if not _INTEGER.fullmatch(str(each)):
            raise ValueError(f"the model's {ids.side} ids are integers, and {each!r:.60} is none")
    numbers: list[int | str] = [int(each) for each in given]
    return numbers


class _Json(JSONResponse):
    def render(self, content: object) -> bytes:
        return to_json(
            content, inf_nan_mode="null"
        )  # several times as fast as the standard library


def _listing(model: Model, items: np.ndarray, scores: np.ndarray, titles: bool) -> JSONResponse:
    body = {"items": items.tolist(), "scores": scores.tolist()}
    if titles:
        frame = described(pd.DataFrame({"item": items}), items, model.state.table)
        body["labels"] = labels = [str(each) for each in body["items"]]
        body["titles"] = (
            frame.iloc[:, -1].astype("string").fillna(pd.Series(labels, dtype=str)).tolist()
        )
    return _Json(body)


def _recommended(model: Model, wanted: Wanted) -> JSONResponse:
    basket, ids = _typed(wanted.items, model.seen.items), model.seen.items
    options = {name: value for name, value in vars(wanted).items() if name not in _NOT_OPTIONS}
    for name in ("candidates", "exclude"):
        options[name] = options[name] and _typed(options[name], ids)
    if wanted.user is None:
        top = model.recommend_for(basket, threads=1, **options)
    else:
        user = _typed([wanted.user], model.seen.users)
        top = model.recommend(
            user, session=basket or None, unknown=wanted.unknown, threads=1, **options
        )
    return _listing(model, top.items, top.scores, wanted.titles)


_NOT_OPTIONS = {"user", "items", "unknown", "titles"}


def _page() -> HTMLResponse:
    """Its policy lets it run its own script and style, and ask this server, and no more."""
    text = resources.files(__package__).joinpath("page.html").read_text("utf-8")
    rules = ["default-src 'none'", "connect-src 'self'", "img-src data:", "frame-ancestors 'none'"]
    for tag, code in re.findall(r"(?s)<(script|style)>(.*?)</\1>", text):
        rules.append(f"{tag}-src 'sha256-{b64encode(sha256(code.encode()).digest()).decode()}'")
    return HTMLResponse(text, headers={"Content-Security-Policy": "; ".join(rules)})


async def _refused(_: Request, error: Exception) -> JSONResponse:
    cause = str(error)
    if isinstance(error, RequestValidationError | ValidationError):
        faults = error.errors()[:3]
        cause = "; ".join(f"{'.'.join(map(str, f['loc']))}: {f['msg']}" for f in faults)
    detail = cause[:500].encode(errors="replace").decode()
    return JSONResponse({"detail": detail}, 404 if isinstance(error, UnknownIdError) else 422)


def application(watched: Watched, access: Access) -> FastAPI:
    app = FastAPI(
        title="fastlrann",
        version=metadata.version("fastlrann"),
        docs_url=None,  # these two pages would load scripts from elsewhere
        redoc_url=None,
        responses={code: {"model": Refusal} for code in (400, 401, 404, 413, 414, 422)},
        exception_handlers=dict.fromkeys(
            (RequestValidationError, ValueError, TypeError, UnknownIdError), _refused
        ),
        dependencies=[Depends(HTTPBearer(auto_error=False))] if access.token else [],
    )
    app.add_middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BODY)
    app.add_middleware(Guard, access=access)
    page, batcher = _page(), Batcher()

    # FastAPI's own reading of a query would take as long as the list, so pydantic alone reads it.
    fields = Asked.model_json_schema()["properties"].items()
    query = {"parameters": [{"name": name, "in": "query", "schema": own} for name, own in fields]}

    @app.get("/recommend", response_model=Listing, openapi_extra=query)
    async def recommend(request: Request) -> JSONResponse:
        """A list for a user, for a basket with its latest item last, for both or for a stranger."""
        pairs, model = parse_qsl(request.scope["query_string"].decode()), watched.loaded.model
        asked = Asked.model_validate(dict(pairs) | {"item": [v for n, v in pairs if n == "item"]})
        basket = _typed(asked.item, model.seen.items)
        if asked.user:
            options = {"k": asked.k, "offset": asked.offset, "titles": asked.titles}
            return _recommended(
                model, Wanted.model_validate(options | {"user": asked.user, "items": basket})
            )
        items, scores = await batcher.ranked(model, basket, asked.k, asked.offset)
        return _listing(model, items, scores, asked.titles)

    @app.post("/recommend", response_model=Listing)
    async def recommend_with_rules(wanted: Wanted) -> JSONResponse:
        return _recommended(watched.loaded.model, wanted)

    @app.get("/similar", response_model=Listing)
    async def similar(item: str, k: Length = 10, titles: bool = False) -> JSONResponse:
        model = watched.loaded.model
        top = model.similar_items(_typed([item], model.seen.items), k, threads=1)
        return _listing(model, top.items, top.scores, titles)

    @app.get("/explain", response_model=Listing)
    async def explain(
        item: str,
        user: str | None = None,
        basket: Annotated[list[str] | None, Query(max_length=_MOST_REASONS)] = None,
        titles: bool = False,
    ) -> JSONResponse:
        """What each of a user's items adds to the item's score, or what each of a basket's gives it
        alone."""
        model = watched.loaded.model
        [own] = _typed([item], model.seen.items)
        if (user is None) == (basket is None):
            raise ValueError("give either a user or a basket")
        if user is not None:
            reasons = model.explain(_typed([user], model.seen.users)[0], own)
            items, scores = reasons["item"].to_numpy(), reasons["contribution"].to_numpy()
            return _listing(model, items, scores, titles)
        rows = model.seen.items.known_rows(_typed(basket or [], model.seen.items))
        alone = {each: [each] for each in model.item_ids[rows].tolist()}
        top = model.recommend_for(alone, candidates=[own], threads=1)
        order = np.argsort(-top.scores, kind="stable")
        return _listing(model, top.users[order], top.scores[order], titles)

    @app.get("/history", response_model=Listing)
    async def history(user: str, k: Length = 100, titles: bool = False) -> JSONResponse:
        """A user's positives, with the latest first if there are times. Scores count events."""
        model = watched.loaded.model
        [row] = (seen := model.seen).users.rows(_typed([user], seen.users))
        items, records = seen.positives.row(row), seen.records
        places = records.pairs.places_of(np.full(len(items), row), items)
        order = (
            np.arange(len(items)) if records.times is None else np.argsort(-records.times[places])
        )
        return _listing(
            model, model.item_ids[items[order[:k]]], records.counts[places[order[:k]]], titles
        )

    @app.get("/items", response_model=Listing)
    async def search(
        text: Annotated[str, Query(max_length=200)], k: Length = 10, titles: bool = False
    ) -> JSONResponse:
        """The most popular items that have this text in their id or their title."""
        model = watched.loaded.model
        frame = described(pd.DataFrame({"item": model.item_ids}), model.item_ids, model.state.table)
        found = [
            own.astype("string").str.contains(text, case=False, regex=False, na=False)
            for _, own in frame.items()
        ]
        rows = np.flatnonzero(np.any(found, axis=0))
        rows = rows[np.argsort(-model.seen.popularity[rows], kind="stable")[:k]]
        return _listing(model, model.item_ids[rows], model.seen.popularity[rows], titles)

    @app.get("/health")
    async def health() -> Health:
        loaded = watched.loaded
        users, items = loaded.model.seen.shape
        return Health(
            status="stale" if watched.is_stale else "ok", model=watched.path.name,
            kind=loaded.model.kind, saved=loaded.saved, users=users, items=items,
        )  # fmt: skip

    app.get("/", include_in_schema=False)(lambda: page)
    return app
