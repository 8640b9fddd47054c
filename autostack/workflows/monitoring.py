# FORWARDER
from autostack.workflows.serving import evaluate as evaluate
