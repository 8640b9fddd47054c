# FORWARDER
from autostack.validation.thresholds import Cut as Cut
from autostack.validation.thresholds import ThresholdTable as ThresholdTable
from autostack.validation.thresholds import for_other_class as for_other_class
