# FORWARDER
from autostack.features.recipe import Shape as Shape
