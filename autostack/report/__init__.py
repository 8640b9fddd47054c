"""One self-contained HTML page per search, and the words that the terminal shares with it."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name not in ("notebook_html", "render"):
        raise AttributeError(name)
    from autostack.report import page

    return getattr(page, name)
