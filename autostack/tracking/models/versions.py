# FORWARDER
from autostack.tracking.models.champion import set_champion as set_champion
from autostack.tracking.models.registry import list_versions as list_versions
