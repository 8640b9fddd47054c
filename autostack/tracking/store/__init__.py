"""An MLflow store: where it is, and how it is opened and locked."""
