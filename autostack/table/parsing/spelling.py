# FORWARDER
from autostack.table.columns.spelling import Spelling, Survey, as_text  # noqa: F401
