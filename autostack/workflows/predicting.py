# FORWARDER
from autostack.workflows.serving import Wanted as Wanted
from autostack.workflows.serving import predict_file as predict_file
