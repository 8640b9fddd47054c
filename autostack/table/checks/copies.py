# FORWARDER
from autostack.table.checks.independence import canonical as canonical
