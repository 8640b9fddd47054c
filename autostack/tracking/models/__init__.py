"""A model as an MLflow folder, and its versions."""
