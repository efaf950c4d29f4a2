"""Where the built browser UI is."""

from __future__ import annotations

from pathlib import Path

from ..domain.errors import MissingExtra

STATIC = Path(__file__).with_name("static")


def built_ui() -> Path:
    if not (STATIC / "app.js").is_file():
        raise MissingExtra(
            "the browser UI is not built. It needs Node.js 20.19 or later: then, in a clone of the project, run "
            "scripts/build-ui, or install the project again"
        )
    return STATIC
