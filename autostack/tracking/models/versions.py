"""Listing a name's versions, and making one of them the champion by hand."""

from autostack.errors import AutostackError
from autostack.tracking.models import registry
from autostack.tracking.models.registry import Version
from autostack.tracking.models.stored_model import StoredModel
from autostack.tracking.store import layout
from autostack.tracking.store.client import Store, open_store
from autostack.tracking.store.markers import folder_lock


def list_versions(name: str | None = None, tracking_uri: str | None = None) -> list[Version]:
    """The oldest first. The default name is the one that this folder searched last."""
    with open_store(tracking_uri) as store:
        name = _registered(store, name)
        if not (found := registry.versions_named(store, name)):
            raise AutostackError(f"{name!r} has no version, as none of its searches has finished.")
        return [registry.read_version(store, one) for one in found]


def set_champion(
    version: int, name: str | None = None, tracking_uri: str | None = None
) -> tuple[Version, int | None]:
    """Move the alias to a version that loads. Returns it, and the former champion's number."""
    with open_store(tracking_uri, write=True) as store, folder_lock(store.location, "registry"):
        name = _registered(store, name)
        StoredModel.of_version(store, name, version).load()
        former = registry.champion_of(store, name)
        registry.crown(store, store.client.get_model_version(name, str(version)))
        chosen = registry.read_version(store, store.client.get_model_version(name, str(version)))
        return chosen, int(former.version) if former else None


def _registered(store: Store, name: str | None) -> str:
    name = name or store.last_name()
    store.last_search(name)  # which refuses an unknown name, and suggests another
    return layout.registered_name(name)
