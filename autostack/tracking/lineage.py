"""The search behind a refit or a promotion, each of which is a run of its own with one trial."""

from autostack.errors import AutostackError
from autostack.tracking.retrieval import load_search
from autostack.tracking.runs.stored_search import StoredSearch
from autostack.tracking.store.client import StoreError


def before_promotions(stored: StoredSearch, tracking_uri: str | None) -> StoredSearch:
    """The search whose trials people mean."""
    while (origin := _origin(stored, tracking_uri)) and _same_table(stored, origin):
        stored = origin
    return stored


def before_refits(stored: StoredSearch, tracking_uri: str | None) -> StoredSearch:
    """The search or promotion that chose the members."""
    while True:
        origin = _origin(stored, tracking_uri, stored.options.refitted_version)
        if origin is None or _same_table(stored, origin):
            return stored
        stored = origin


def _origin(
    stored: StoredSearch, tracking_uri: str | None, version: int | None = None
) -> StoredSearch | None:
    if not stored.derived_from:
        return None
    try:
        return load_search(
            stored.name, None if version else stored.derived_from, tracking_uri, version
        )
    except StoreError:
        raise
    except AutostackError:  # it was deleted
        return None


def _same_table(stored: StoredSearch, origin: StoredSearch) -> bool:
    return stored.fingerprints["data"] == origin.fingerprints["data"]
