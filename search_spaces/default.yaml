# A portfolio whose members make different mistakes. docs/search-spaces.md explains the keys.
format: 1

slots:
  lightgbm:
    gain: 6
    start: &booster
      num_leaves: 16
      min_child_samples: 8
      colsample_bytree: 0.5
      subsample: 0.8
      reg_lambda: 1.0
      max_bin: 127
      cat_smooth: 20
      min_data_per_group: 20
      log_target: auto
    ranges: &booster_ranges
      num_leaves: {low: 3, high: 96, log: true}
      min_child_samples: {low: 2, high: 60, log: true}
      colsample_bytree: {low: 0.2, high: 1.0}
      subsample: {low: 0.5, high: 1.0}
      reg_lambda: {low: 0.01, high: 30.0, log: true}
      max_bin: [63, 255]
      target_encode: [false, true]
      log_target: [false, true]

  mlp:
    gain: 6
    start: {scaling: log, log_target: auto}
    ranges: &mlp_ranges
      width: [64, 128, 192]
      depth: {low: 1, high: 3}
      activation: [silu, relu]
      learning_rate: {low: 0.002, high: 0.015, log: true}
      weight_decay: {low: 0.005, high: 0.5, log: true}
      dropout: [0.0, 0.1, 0.3]
      scaling: [standard, log, quantile]
      log_target: [false, true]

meta_learners:
  nonnegative:
    start: {shrinkage: 4.0, min_weight: 0.02}
    ranges:
      shrinkage: [1.0, 4.0, 16.0]
      min_weight: [0.02, 0.06]
  greedy:
    start: {steps: 25}
    ranges:
      steps: [10, 25]
  average: {}
  vote: {}
  logistic:
    start: {C: 0.03}
    ranges:
      C: {low: 0.003, high: 1.0, log: true}
  ridge:
    start: {alpha: 300.0}
    ranges:
      alpha: {low: 10.0, high: 10000.0, log: true}
  lightgbm:
    start: {rounds: 50, learning_rate: 0.08, num_leaves: 4, min_child_samples: 40, max_bin: 31, colsample_bytree: 0.5}
    ranges:
      num_leaves: {low: 2, high: 8}
      learning_rate: {low: 0.02, high: 0.15, log: true}
  mlp:
    start: {rounds: 8, width: 32, depth: 1, weight_decay: 0.3, learning_rate: 0.01}
    ranges:
      width: [16, 32]
      weight_decay: {low: 0.05, high: 1.0, log: true}

use_probas: [true, false]
passthrough: [false, true]
