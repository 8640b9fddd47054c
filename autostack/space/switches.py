# FORWARDER
from autostack.space.schema import settings_of as settings_of
from autostack.space.schema import split_settings as split_settings
