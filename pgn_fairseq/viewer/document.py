"""The shell of every page: one file, with its styles and its script inside."""

import base64
import hashlib
from collections.abc import Sequence
from html import escape
from importlib.resources import files


def asset(package: str, name: str) -> str:
    return files(package).joinpath(name).read_text("utf-8")


def render_document(
    title: str,
    body: str,
    styles: Sequence[str] = (),
    scripts: Sequence[str] = (),
    may_call_server: bool = False,
) -> str:
    """`styles` and `scripts` come after page.css and page.js."""
    style = "\n".join([asset(__package__, "page.css"), *styles])
    script = "\n".join([asset(__package__, "page.js"), *scripts])
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    # Callers escape all text. As a second guard, the browser may run this one script and fetch nothing.
    policy = (
        f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{script_hash}'"
    )
    if may_call_server:
        policy += "; connect-src 'self'"
    return f"""<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{escape(title)}</title>
<style>{style}</style>
</head>
<body>
{body}
<script>{script}</script>
</body>
</html>
"""
