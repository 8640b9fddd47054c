"""The features that a member learns inside each fit, from that fit's training rows alone.

A `Recipe` says which features a member wants, and an `Encoder` fits the steps that make them.
Columns that come from labels are cross-fitted: no training row sees its own label, its own group
or its future.
"""
