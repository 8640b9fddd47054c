"""A user's scorer, the one part of a search that is stored as code.

A model that was trained for it refers to this file, which therefore imports little.
"""

import pickle
from typing import Any

from autostack.errors import AutostackError


def load_scorer(pickled: bytes) -> Any:
    try:
        return pickle.loads(pickled)
    except Exception as error:  # a user's code can raise anything
        raise unloadable(error) from error


def unloadable(error: Exception) -> AutostackError:
    return AutostackError(
        f"The search's own metric cannot be loaded ({type(error).__name__}: {error}). "
        "Put the folder of its module on PYTHONPATH."
    )
