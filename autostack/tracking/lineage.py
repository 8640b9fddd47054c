# FORWARDER
from autostack.tracking.retrieval import before_promotions as before_promotions
from autostack.tracking.retrieval import before_refits as before_refits
