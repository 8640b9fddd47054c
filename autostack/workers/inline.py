# FORWARDER
from inline import InlineExecutor as InlineExecutor
