# FORWARDER
from autostack.table.writing import BATCH_ROWS as BATCH_ROWS
from autostack.table.writing import predict_file as predict_file
