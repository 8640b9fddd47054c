"""Sphinx's settings. `make docs` builds the guide, and the reference from docstrings and help."""

import autostack
from autostack.cli.app import app

app.rich_markup_mode = "rich"  # the extension for Typer records only help that Rich has printed

project = "autostack"
release = autostack.__version__

extensions = [
    "myst_parser",
    "sphinx.ext.autodoc",
    "sphinx.ext.napoleon",
    "sphinx.ext.viewcode",
    "sphinxcontrib.typer",
]
default_role = "py:obj"  # a name in backticks is code, and a link if the reference has it
smartquotes = False  # they would turn the -- of an option into a dash
myst_heading_anchors = 3

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the docstrings give the types
napoleon_google_docstring = False
napoleon_use_ivar = True
napoleon_use_rtype = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_show_copyright = False
