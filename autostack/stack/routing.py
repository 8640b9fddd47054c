# FORWARDER
from autostack.stack.members import fit_with as fit_with
