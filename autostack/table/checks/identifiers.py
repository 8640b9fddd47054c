# FORWARDER
from autostack.table.identifiers import has_id_name, is_identifier  # noqa: F401
