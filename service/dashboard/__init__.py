"""The dashboard: static files that use the public routes alone."""

from base64 import b64encode
from collections.abc import Sequence
from hashlib import sha256
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI, Response
from starlette.responses import FileResponse
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

_FOLDER = Path(__file__).parent
# A letter's frame inherits this policy, which must therefore name the one style sheet that a letter holds.
_LETTER = files("counterflow.render").joinpath("templates/page.html").read_text(encoding="utf-8")
_LETTER_STYLE = _LETTER.partition("<style>")[2].partition("</style>")[0]
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    f"style-src 'self' 'sha256-{b64encode(sha256(_LETTER_STYLE.encode()).digest()).decode()}'",
    "frame-src blob:",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    # With no policy allowed, the browser refuses to turn any string into markup.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_headers(()))
        return response


def _headers(ancestors: Sequence[str]) -> dict[str, str]:
    framing = " ".join(["frame-ancestors", *(ancestors or ["'none'"])])
    # A browser must ask again each time, or it would mix the modules of two releases.
    return {"content-security-policy": "; ".join([*_POLICY, framing]), "cache-control": "no-cache"}


def mount(app: FastAPI, ancestors: Sequence[str]) -> None:
    """Serve the page at `/`, which the origins `ancestors` may embed, and what it loads under `/static/`."""

    async def page() -> Response:
        return FileResponse(_FOLDER / "index.html", headers=_headers(ancestors))

    app.api_route("/", methods=["GET", "HEAD"], include_in_schema=False)(page)
    app.mount("/static", _Assets(directory=_FOLDER / "static"))
