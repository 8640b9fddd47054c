# FORWARDER
from autostack.tracking.models.threshold import store_threshold as store_threshold
