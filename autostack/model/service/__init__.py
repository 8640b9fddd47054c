"""What a model does besides predicting: it is evaluated, explained and watched for drift."""
