# FORWARDER
from autostack.workers.executor import open_executor as open_executor
