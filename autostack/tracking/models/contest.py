# FORWARDER
from autostack.tracking.models.champion import Challenge as Claim  # noqa: F401
