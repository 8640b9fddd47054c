# FORWARDER
from autostack.table.columns.numerals import is_number, parse_number  # noqa: F401
from autostack.table.columns.spelling import MISSING as GAPS  # noqa: F401
from autostack.table.columns.spelling import NOT_AVAILABLE  # noqa: F401
