"""What a person sees who opens the server without its token."""

import hashlib
from base64 import b64encode
from html import escape

from starlette.responses import HTMLResponse, Response

_STYLE = """
:root { color-scheme: light dark; font: 15px/1.55 system-ui, sans-serif; }
body { display: grid; min-height: 90dvh; margin: 0; place-items: center; }
main { max-width: 23rem; padding: 20px; }
h1 { margin: 0; font-size: 1.4rem; font-weight: 600; }
p { color: light-dark(#5d6269, #a6abb2); }
[role="alert"] { color: light-dark(#b52a22, #f58f87); }
form { display: grid; gap: 8px; }
label { font-weight: 500; }
input, button { padding: 9px 12px; border: 1px solid #8888; border-radius: 10px; font: inherit; }
button { border: 0; background: CanvasText; color: Canvas; font-weight: 500; cursor: pointer; }
"""
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Sign in · minimal_agent</title>
<style>{style}</style>
<main>
  <h1>Sign in to minimal_agent</h1>
  <p>Open the link that this server printed when it started, or paste its token here. That is the part of
  the link after <code>token=</code>.</p>
  {problem}
  <form>
    <label for="token">Token</label>
    <input id="token" name="token" type="password" required autofocus>
    <button>Sign in</button>
  </form>
</main>
"""


def response(problem: str) -> Response:
    """Its form loads the same address with the token, as the printed link does."""
    allowed = b64encode(hashlib.sha256(_STYLE.encode()).digest()).decode()
    policy = f"default-src 'none'; style-src 'sha256-{allowed}'; form-action 'self'; frame-ancestors 'none'"
    headers = {
        "content-security-policy": policy,
        "referrer-policy": "no-referrer",
        "cache-control": "no-store",
        "www-authenticate": "Bearer",
    }
    alert = f'<p role="alert">{escape(problem)}</p>' if problem else ""
    return HTMLResponse(_PAGE.format(style=_STYLE, problem=alert), 401, headers)
