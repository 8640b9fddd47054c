"""One self-contained HTML page per search."""

from autostack.report.page import notebook_html, render

__all__ = ["notebook_html", "render"]
