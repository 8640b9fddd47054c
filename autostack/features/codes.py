# FORWARDER
from autostack.features.categories import Codes as Codes
