# FORWARDER
from autostack.tracking.retrieval import StoredModel as StoredModel
