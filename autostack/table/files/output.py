# FORWARDER
from autostack.table.writing import without_formulas as without_formulas
