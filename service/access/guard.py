"""`Guard`, which identifies each request's caller, and refuses a route that is not theirs."""

import ipaddress
import re
from functools import lru_cache
from hashlib import sha256

from starlette.types import Scope

from counterflow.errors import quote
from service.access.tokens import Tokens
from service.identity import ANONYMOUS, Identity, Role
from service.problems import ForbiddenError, UnauthorizedError, WrongHostError
from service.settings import Settings

PROBES = ("/healthz", "/readyz")
_OPEN_PATHS = {*PROBES, "/", "/docs", "/openapi.json"}
_AUTHORS = {
    *(
        f"POST {path}"
        for path in ("/classify", "/classify/batch", "/counterfactual", "/counterfactual/batch")
    ),
    *("POST /letter", "GET /node", "GET /nodes", "GET /models", "GET /models/{ref}"),
}
_READERS = _AUTHORS | {
    *("GET /graphs", "GET /ranking", "GET /importance", "GET /audit", "POST /audit", "GET /metrics"),
    *("POST /dynamic/classify", "POST /dynamic/counterfactual", "GET /dynamic/graphs"),
}
_ROUTES: dict[Role, set[str]] = {"author": _AUTHORS, "reader": _READERS}
"""What each role may ask, but for a writer, who may ask anything. So a new route is closed to the others."""
_ONE_MODEL = re.compile(r"^/models/[^/]+$")
_HOST = re.compile(rb"(?:\[([^\]]+)\]|([^:]+))(?::\d*)?")


def needs_key(path: str) -> bool:
    return path not in _OPEN_PATHS and not path.startswith("/static/")


class Guard:
    """Admits requests by their key or token or, on a server that has neither, by their `Host`."""

    def __init__(self, settings: Settings) -> None:
        self.keyed, self._settings = settings.keyed, settings
        listed = settings.keys.keys if settings.keys else ()
        self._keys = {bytes.fromhex(key.sha256): Identity(key.name, key.role) for key in listed}
        if settings.api_key:
            self._keys[sha256(settings.api_key.get_secret_value().encode()).digest()] = Identity(
                "API_KEY", "writer"
            )
        self._tokens = Tokens(settings) if settings.token_secret or settings.jwks_url else None
        self._is_own_host = lru_cache(64)(self._names_this_server)

    async def identify(self, path: str, authorization: bytes) -> Identity:
        """Find who calls a server that has keys or tokens."""
        if not needs_key(path):
            return ANONYMOUS
        scheme, _, given = authorization.partition(b" ")
        if scheme.lower() != b"bearer":
            raise UnauthorizedError(
                "This server needs an API key. Send the header 'Authorization: Bearer KEY'."
            )
        # Digests are compared, so the time that a look-up takes says nothing of a key.
        if identity := self._keys.get(sha256(given := given.strip()).digest()):
            return identity
        if self._tokens and given.count(b".") == 2:
            return await self._tokens.identify(given)
        raise UnauthorizedError("The API key is wrong. Ask whoever runs the server for one.")

    def check_route(self, identity: Identity, method: str, path: str) -> None:
        if (
            identity.role != "writer"
            and f"{method} {_ONE_MODEL.sub('/models/{ref}', path)}" not in _ROUTES[identity.role]
        ):
            holder = "An author's token" if identity.role == "author" else "A reader's key"
            raise ForbiddenError(f"{holder} does not allow {method} {quote(path)}.")

    def check_host(self, scope: Scope, host: bytes) -> None:
        """Refuse a name that is not this server's. Any web page could point its own name at loopback."""
        if (
            host
            and not self._is_own_host(host, (scope.get("server") or ("",))[0])
            and scope["path"] not in PROBES
        ):
            raise WrongHostError(
                "This server has no key, and so does not answer to the host "
                f"{quote(host.decode('latin-1'))}. Give it a key, or add that name to "
                "COUNTERFLOW_ALLOWED_HOSTS."
            )

    def _names_this_server(self, host: bytes, address: str) -> bool:
        settings, reached = self._settings, _address(address)
        if not settings.allowed_hosts and (settings.allow_anonymous or not (reached and reached.is_loopback)):
            return True
        name = (found[1] or found[2]).decode("latin-1").lower() if (found := _HOST.fullmatch(host)) else ""
        own = "localhost", settings.host.lower(), *settings.allowed_hosts
        return name in own or name.endswith(".localhost") or _address(name) is not None


def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
