# FORWARDER
from autostack.validation.scorers import MetricChoice as MetricChoice
from autostack.validation.scorers import get_metric as get_metric
from autostack.validation.scorers import metric_from_dict as metric_from_dict
