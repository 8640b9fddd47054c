"""The parts of a fair test: the task, the rows, their folds, the metric and its interval."""
