# FORWARDER
from autostack.model.searched import row_labels as row_labels
