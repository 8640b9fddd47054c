"""A search as MLflow runs: written while it goes on, and read back afterwards."""
