# FORWARDER
from autostack.validation.folds import Split as Split
from autostack.validation.folds import fold_numbers as fold_numbers
from autostack.validation.folds import halves as halves
from autostack.validation.folds import make_splits as make_splits
from autostack.validation.folds import sample as sample
from autostack.validation.folds import splits_by_fold as splits_by_fold
