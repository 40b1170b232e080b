"""The page and its files. They are routes, since an `auth` dependency does not cover a mount."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse

from minimal_agent_plugins.server.api import page

router = APIRouter(include_in_schema=False)

_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_FILES = {path.name: path for path in Path(__file__).with_name("static").iterdir() if path.suffix in _TYPES}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    "require-trusted-types-for 'script'",
    "trusted-types rendered",
)
_HEADERS = {
    "content-security-policy": "; ".join(_POLICY),
    "x-content-type-options": "nosniff",
    "x-dns-prefetch-control": "off",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


@router.get("/")
@page
async def index() -> Response:
    return await asset("index.html")


@router.get("/ui/{name}")
@page
async def asset(name: str) -> Response:
    if name not in _FILES:
        raise HTTPException(404, "The web chat has no such file.")
    return static_file(_FILES[name])


def static_file(path: Path) -> Response:
    return FileResponse(path, media_type=_TYPES[path.suffix], headers=_HEADERS)
