"""A search and its trials as MLflow runs."""
