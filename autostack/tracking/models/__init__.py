"""Stored models: their folders, their versions, and the choice of a name's champion."""
