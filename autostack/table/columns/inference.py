# FORWARDER
from autostack.table.columns.kinds import holds_numbers, infer_column  # noqa: F401
