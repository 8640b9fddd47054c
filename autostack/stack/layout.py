# FORWARDER
from autostack.stack.members import softmax_margins as squash  # noqa: F401
from autostack.stack.meta_model import Layout as Layout
