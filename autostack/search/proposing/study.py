# FORWARDER
from autostack.search.study import study_of as study_of
