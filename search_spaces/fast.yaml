# Four quick members, for a first look or a model that predicts in a few milliseconds.
format: 1

slots:
  lightgbm:
    gain: 6
    start: {learning_rate: 0.12, num_leaves: 12, min_child_samples: 10, colsample_bytree: 0.6, max_bin: 63, log_target: auto}
    ranges:
      learning_rate: {low: 0.08, high: 0.25, log: true}
      num_leaves: {low: 3, high: 40, log: true}
      min_child_samples: {low: 3, high: 50, log: true}
      colsample_bytree: {low: 0.3, high: 1.0}
      extra_trees: [false, true]
      target_encode: [false, true]

  linear:
    start: {C: 0.3, splines: 6, scaling: log, log_target: auto}
    ranges:
      C: {low: 0.01, high: 100.0, log: true}
      splines: [0, 6, 12]

  extra_trees:
    start: {n_estimators: 40, max_features: 0.5, target_encode: true}
    ranges:
      max_features: {low: 0.2, high: 1.0}
      min_samples_leaf: {low: 1, high: 20, log: true}

  svm:
    max_rows: 3000
    start: {C: 2.0, log_target: auto}
    ranges:
      C: {low: 0.3, high: 100.0, log: true}
      gamma_factor: {low: 0.1, high: 3.0, log: true}

meta_learners:
  nonnegative:
    start: {shrinkage: 4.0, min_weight: 0.03}
  greedy: {}
  average: {}
  logistic:
    start: {C: 0.1}
    ranges:
      C: {low: 0.01, high: 3.0, log: true}
  ridge:
    task: regression
    start: {alpha: 300.0}
    ranges:
      alpha: {low: 10.0, high: 10000.0, log: true}
