# FORWARDER
from autostack.features.rows import CodedRows as CodedRows
