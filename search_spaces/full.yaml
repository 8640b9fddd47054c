# Every built-in learner and meta-learner. It needs minutes, not seconds.
format: 1
extends: default

slots:
  catboost:
    gain: 3
    start: {learning_rate: 0.06, depth: 6, all_levels: true, log_target: auto}
    ranges:
      learning_rate: {low: 0.02, high: 0.2, log: true}
      depth: {low: 4, high: 8}
      l2_leaf_reg: {low: 1.0, high: 20.0, log: true}

  hist_gradient_boosting:
    start: {max_iter: 120, learning_rate: 0.08, max_leaf_nodes: 15, max_features: 0.5, target_encode: true}
    ranges:
      max_iter: {low: 40, high: 400, log: true}
      max_leaf_nodes: {low: 4, high: 63, log: true}
      min_samples_leaf: {low: 3, high: 60, log: true}

  adaboost:
    gain: 0.3
    start: {n_estimators: 50}
    ranges:
      n_estimators: {low: 30, high: 200, log: true}
      learning_rate: {low: 0.1, high: 1.5, log: true}

  bagging:
    gain: 0.3
    start: {n_estimators: 25, max_features: 0.7, max_samples: 0.7}
    ranges:
      max_features: {low: 0.3, high: 1.0}
      max_samples: {low: 0.3, high: 1.0}

  decision_tree:
    gain: 0.2
    start: {max_depth: 8, min_samples_leaf: 10}
    ranges:
      max_depth: {low: 2, high: 20}
      min_samples_leaf: {low: 1, high: 50, log: true}

  logistic:
    gain: 0.3
    start: {C: 0.3, scaling: quantile}
    ranges:
      C: {low: 0.01, high: 100.0, log: true}

  ridge:
    gain: 0.3
    start: {alpha: 30.0, scaling: quantile}
    ranges:
      alpha: {low: 0.1, high: 1000.0, log: true}

  linear_svm:
    gain: 0.3
    start: {C: 0.1}
    ranges:
      C: {low: 0.003, high: 3.0, log: true}

  knn:
    gain: 0.5
    max_rows: 20000
    start: {n_neighbors: 10, weights: distance, target_encode: true}
    ranges:
      n_neighbors: {low: 1, high: 80, log: true}
      weights: [uniform, distance]
      scaling: [standard, quantile]

  naive_bayes:
    gain: 0.2
    start: {scaling: quantile, target_encode: true}
    ranges:
      var_smoothing: {low: 0.0001, high: 1.0, log: true}

meta_learners:
  dynamic:
    start: {n_neighbors: 30, method: weighted}
    ranges:
      n_neighbors: {low: 7, high: 100, log: true}
      method: [weighted, best]
