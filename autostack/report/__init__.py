"""One self-contained HTML page per search, and the words that the terminal shares with it.

Every search logs ``report.html``, which describes the delivered model. It has these sections:

The estimate
    Beside it are the selection score, any holdout or test score, and the warnings about the table.
Did stacking help?
    The gain over the best member and over the plain average, on the same folds. The page says
    "better" or "worse" only if the interval excludes zero.
The model
    The members and their shares, and the correlations of their residuals. ``autostack report`` adds
    how much worse the nested score is without each member.
Its predictions
    Charts of the nested predictions and, for a regression, the coverage of its intervals.
The columns
    The model's `feature_importance`, and the `effect` of up to six of the most important columns.
    ``autostack report`` adds both.
The search
    The score over time and against prediction time, the leaderboard, and up to five runners-up
    that are each a fifth faster than the last.
Which choices mattered
    The best and the median score of the trials with each learner and meta-learner. The sampler
    returns to what worked, so this is no controlled experiment.

A refit or a promotion lacks the last two. Past 100,000 rows the charts draw on a sample.
"""
