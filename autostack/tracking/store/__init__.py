"""An MLflow store: where it is, the names that we use in it, and how it is read and written."""
