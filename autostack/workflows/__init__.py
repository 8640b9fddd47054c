"""What the command line and the estimators both do, from a raw table to a logged model."""
