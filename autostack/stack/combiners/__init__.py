"""Meta-learners that weigh the members, and the solvers behind them."""
