"""Who may ask. Lists reveal what people bought."""

import hmac
import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

MOST_QUERY = 2**14  # bytes
_PUBLIC = ("/", "/health", "/openapi.json")  # they say nothing of any user


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address("127.0.0.1" if host == "localhost" else host)
    except ValueError:
        return None


@dataclass(frozen=True)
class Access:
    address: str
    token: str | None
    names: frozenset[str]

    @classmethod
    def of(cls, host: str, token: str | None, names: Sequence[str]) -> Self:
        if (address := _address(host)) is None:
            raise ValueError(f"--host must be an IP address or localhost, not {host!r}")
        if not address.is_loopback and not token:
            raise ValueError(
                f"other machines could reach {host}, and lists reveal what people bought; set a "
                "token in FASTLRANN_TOKEN, or with --token"
            )
        return cls(str(address), token or None, frozenset(name.lower() for name in names))

    def knows_host(self, header: bytes) -> bool:
        """A foreign page could point a name of its own at us, but never an address."""
        host = header.decode("latin-1").lower()
        host = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if (address := _address(host)) is None or host in self.names:
            return host in self.names
        return address.is_loopback or not ipaddress.ip_address(self.address).is_loopback


class Guard:
    """Refuses a request before it reaches the routes."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self.app, self._knows_host = app, lru_cache(64)(access.knows_host)
        self._token = access.token.encode() if access.token else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = dict(scope["headers"])
        if not self._knows_host(headers.get(b"host", b"")):
            return JSONResponse({"detail": "unknown Host header; see --allow-host"}, 400)
        if len(scope["query_string"]) > MOST_QUERY:
            return JSONResponse(
                {"detail": f"the query is over {MOST_QUERY:,} bytes; use POST"}, 414
            )
        if self._token and scope["path"] not in _PUBLIC:
            scheme, _, token = headers.get(b"authorization", b"").partition(b" ")
            if scheme.lower() != b"bearer" or not hmac.compare_digest(token, self._token):
                cause = {"detail": "send the token as the header Authorization: Bearer TOKEN"}
                return JSONResponse(cause, 401, {"WWW-Authenticate": "Bearer"})
        return None
