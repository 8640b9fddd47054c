"""Encodings that are learned inside each fit, from its training rows alone."""
