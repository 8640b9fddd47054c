"""What a model does besides predicting: it is evaluated, explained, cut and watched for drift."""
