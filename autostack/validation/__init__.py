"""What a fair test is made of: the task, the rows, their folds and the metric."""
