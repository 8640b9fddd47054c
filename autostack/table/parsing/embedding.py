# FORWARDER
from autostack.table.columns.text import EMBEDDING_PACKAGES as PACKAGES  # noqa: F401
from autostack.table.columns.text import SentenceModelError  # noqa: F401
