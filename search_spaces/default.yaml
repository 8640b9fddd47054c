# A portfolio whose members make different mistakes. A slot is a learner with a recipe for its
# features. The docstrings of autostack.space.schema explain the keys.
format: 1

slots:
  # Gradient boosting, which is the strongest single family on most tables
  lightgbm:
    gain: 14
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
      learning_rate: {low: 0.02, high: 0.12, log: true}
      num_leaves: {low: 3, high: 128, log: true}
      min_child_samples: {low: 2, high: 60, log: true}
      colsample_bytree: {low: 0.15, high: 1.0}
      subsample: {low: 0.5, high: 1.0}
      reg_lambda: {low: 0.01, high: 30.0, log: true}
      max_bin: [63, 255]
      target_encode: [false, true]
      crosses: [0, 16]
      pairs: [0, 12]
      log_target: [false, true]

  lightgbm_crossed:
    learner: lightgbm
    gain: 11
    start: {<<: *booster, crosses: 16, num_leaves: 14, colsample_bytree: 0.35}
    ranges: {<<: *booster_ranges, crosses: [16, 32, 48], extra_trees: [false, true]}

  lightgbm_deep:
    learner: lightgbm
    gain: 8
    min_rows: 2500
    start: &deep
      {<<: *booster, num_leaves: 96, min_child_samples: 20, colsample_bytree: 0.6, max_bin: 511, target_encode: true}
    ranges: &deep_ranges
      <<: *booster_ranges
      num_leaves: {low: 48, high: 400, log: true}
      min_child_samples: {low: 5, high: 150, log: true}
      max_bin: [255, 1023]

  lightgbm_deep_crossed:
    learner: lightgbm
    gain: 16
    min_rows: 8000
    start: {<<: *deep, crosses: 24, num_leaves: 160, min_child_samples: 8, colsample_bytree: 0.35, max_bin: 127}
    ranges: {<<: *deep_ranges, crosses: [16, 32, 48], max_bin: [127, 255]}

  lightgbm_ratios:  # for dozens of related quantities, such as a balance sheet's
    learner: lightgbm
    gain: 9
    start: {<<: *booster, crosses: 140, colsample_bytree: 0.15, max_bin: 63}
    ranges: {<<: *booster_ranges, crosses: [80, 140, 200], colsample_bytree: {low: 0.08, high: 0.4}}

  lightgbm_large:
    learner: lightgbm
    gain: 24
    min_rows: 120000
    start: {<<: *deep, num_leaves: 255, colsample_bytree: 0.7, subsample: 1.0, max_bin: 1023, target_encode: false}
    ranges: *deep_ranges

  lightgbm_words:
    learner: lightgbm
    gain: 7
    needs: words
    start: {<<: *booster, words: 1000, num_leaves: 24, min_child_samples: 2, colsample_bytree: 0.3}
    ranges: {<<: *booster_ranges, words: [300, 1000, 3000], word_scores: [true, false]}

  lightgbm_sparse:
    learner: lightgbm
    gain: 16
    needs: sparse_columns
    start: {<<: *booster, num_leaves: 48, min_child_samples: 16, colsample_bytree: 1.0, subsample: 0.7}
    ranges: {<<: *booster_ranges, colsample_bytree: [1.0], crosses: [0], pairs: [0]}

  lightgbm_wide:
    learner: lightgbm
    gain: 10
    needs: many_columns
    start: {<<: *booster, num_leaves: 40, min_child_samples: 5, colsample_bytree: 0.15, max_bin: 31}
    ranges: {<<: *booster_ranges, colsample_bytree: {low: 0.05, high: 0.5, log: true}, top_columns: [0, 40, 150]}

  lightgbm_random:  # random thresholds, which smooth the steps of a tree
    learner: lightgbm
    gain: 3
    start:
      <<: *booster
      extra_trees: true
      num_leaves: 24
      min_child_samples: 3
      colsample_bytree: 0.7
      target_encode: true
    ranges: *booster_ranges

  lightgbm_paired:
    learner: lightgbm
    gain: 3
    start: {<<: *booster, pairs: 12, extra_trees: true, num_leaves: 24, colsample_bytree: 0.35}
    ranges: {<<: *booster_ranges, pairs: [6, 12, 20], pair_bins: [0, 12], extra_trees: [false, true]}

  lightgbm_shallow:
    learner: lightgbm
    gain: 1.5
    start: {<<: *booster, num_leaves: 5, min_child_samples: 4, colsample_bytree: 0.35, encoding: dense}
    ranges: {<<: *booster_ranges, num_leaves: {low: 2, high: 12}, extra_trees: [false, true], projections: [0, 12]}

  lightgbm_additive:  # stumps at random thresholds, which sum to a smooth curve for each column
    learner: lightgbm
    gain: 3
    max_rows: 20000
    start:
      {<<: *booster, num_leaves: 2, learning_rate: 0.2, min_child_samples: 4, subsample: 0.7, colsample_bytree: 0.3,
       extra_trees: true, max_bin: 255, encoding: dense}
    ranges: {num_leaves: [2, 3], colsample_bytree: {low: 0.15, high: 0.8}, crosses: [0, 16], target_encode: [false, true]}

  lightgbm_robust:
    learner: lightgbm
    gain: 3
    task: regression
    start: {<<: *booster, fair_c: 0.2, learning_rate: 0.05}
    ranges: {<<: *booster_ranges, fair_c: [0.1, 0.2, 0.5]}

  xgboost:
    gain: 0.7
    start: {max_depth: 6, colsample_bynode: 0.4, subsample: 0.8, max_bin: 128, target_encode: true, log_target: auto}
    ranges:
      max_depth: {low: 3, high: 10}
      min_child_weight: {low: 0.1, high: 20.0, log: true}
      colsample_bynode: {low: 0.15, high: 1.0}
      reg_lambda: {low: 0.1, high: 30.0, log: true}
      target_encode: [false, true]

  catboost_combined:  # it learns the target's mean in combinations of categories
    learner: catboost
    gain: 14
    needs: categories
    min_rows: 3000
    start: {learning_rate: 0.12, all_levels: true, max_ctr_complexity: 2, log_target: auto}
    ranges:
      depth: {low: 4, high: 7}
      max_ctr_complexity: [1, 2, 4]
      l2_leaf_reg: {low: 1.0, high: 20.0, log: true}

  # Neural networks, whose smooth predictions err on other rows than the trees'
  mlp:
    gain: 6
    max_rows: 10000
    start: &mlp {scaling: log, weight_decay: 0.2, learning_rate: 0.007, log_target: auto}
    ranges: &mlp_ranges
      width: [64, 128, 224]
      depth: {low: 1, high: 3}
      activation: [silu, relu]
      learning_rate: {low: 0.002, high: 0.015, log: true}
      weight_decay: {low: 0.01, high: 1.0, log: true}
      dropout: [0.0, 0.1, 0.3]
      input_noise: [0.0, 0.05, 0.15]
      scaling: [standard, log, quantile]
      crosses: [0, 12, 24]
      log_target: [false, true]

  mlp_waves:  # it embeds each number, and so can follow sharp changes, as trees do
    learner: mlp
    gain: 20
    start: &waves
      {scaling: log, waves: 16, width: 96, depth: 3, residual: true, activation: relu, solver: soap,
       weight_decay: 0.1, learning_rate: 0.009, log_target: auto}
    ranges: &waves_ranges
      width: [64, 96, 160]
      depth: [2, 3, 4]
      frequency: {low: 0.5, high: 8.0, log: true}
      learning_rate: {low: 0.004, high: 0.016, log: true}
      weight_decay: {low: 0.05, high: 0.4, log: true}
      scaling: [standard, log, quantile]
      target_encode: [false, true]
      crosses: [0, 16]

  mlp_small_waves:
    learner: mlp
    gain: 6
    max_rows: 10000
    start: {<<: *waves, width: 64, depth: 2, solver: adam, learning_rate: 0.005, frequency: 1.5}
    ranges: {<<: *waves_ranges, width: [32, 64, 96], depth: [1, 2], dropout: [0.0, 0.3], input_noise: [0.0, 0.05]}

  mlp_paired:
    learner: mlp
    gain: 14
    start: {<<: *waves, pairs: 12, target_encode: true, frequency: 1.0}
    ranges: {<<: *waves_ranges, pairs: [6, 12, 20], pair_bins: [0, 12]}

  mlp_splines:
    learner: mlp
    gain: 6
    start: {<<: *waves, waves: 0, splines: 10, dropout: 0.1}
    ranges: {<<: *waves_ranges, frequency: [2.0], splines: [4, 10, 24], dropout: [0.0, 0.1, 0.3]}

  mlp_words:
    learner: mlp
    gain: 8
    needs: words
    start: {<<: *mlp, words: 300}
    ranges: {<<: *mlp_ranges, words: [100, 300], topics: [0, 16, 48]}

  mlp_noisy:
    learner: mlp
    gain: 3
    max_rows: 10000
    start: {width: 96, depth: 3, activation: relu, dropout: 0.1, input_noise: 0.15, weight_decay: 0.1, log_target: auto}
    ranges: *mlp_ranges

  mlp_many_classes:  # a booster needs a tree for each class, and a network only an output
    learner: mlp
    gain: 12
    needs: many_classes
    start: {<<: *mlp, width: 256, depth: 1, input_noise: 0.15, learning_rate: 0.012}
    ranges: {<<: *mlp_ranges, width: [128, 256, 512]}

  mlp_sparse:
    learner: mlp
    gain: 8
    needs: sparse_columns
    start: {<<: *mlp, scaling: sparse, width: 64, activation: relu, dropout: 0.3, learning_rate: 0.004}
    ranges: {<<: *mlp_ranges, scaling: [sparse], crosses: [0]}

  mlp_shrunk:
    learner: mlp
    gain: 2.5
    max_rows: 20000
    start: {scaling: log, splines: 6, dropout: 0.1, weight_decay: 1.0, learning_rate: 0.006, log_target: auto}
    ranges: {<<: *mlp_ranges, splines: [3, 6, 12], pairs: [0, 12]}

  # Gaussian processes, which are strong on small tables and too slow for large ones
  gaussian_process:
    gain: 2.5
    max_rows: 20000
    start: {scaling: log, log_target: auto}
    ranges: &process_ranges
      smoothness: [0.5, 1.5, 2.5]
      steps: [15, 30, 60]
      neighbours: [1, 20]
      scaling: [standard, log, quantile]
      target_encode: [false, true]
      crosses: [0, 12, 24]
      splines: [0, 3, 6]
      batch_size: [320, 480]
      log_target: [false, true]

  gaussian_process_rough:
    learner: gaussian_process
    gain: 4
    max_rows: 20000
    start: {smoothness: 0.5, steps: 22, neighbours: 20, scaling: quantile, target_encode: true, log_target: auto}
    ranges: *process_ranges

  gaussian_process_local:  # it learns its metric up close, and its experts keep up with large tables
    learner: gaussian_process
    gain: 12
    min_rows: 3000
    max_rows: 60000
    start:
      {smoothness: 0.5, metric: full, steps: 70, neighbours: 60, crosses: 16, scaling: log,
       target_encode: true, log_target: auto}
    ranges: {<<: *process_ranges, metric: [full, diagonal], steps: [40, 70, 110], neighbours: [20, 60]}

  gaussian_process_warped:  # its metric stretches each part of a column's range on its own
    learner: gaussian_process
    gain: 5
    max_rows: 20000
    start:
      {smoothness: 0.5, splines: 3, crosses: 16, neighbours: 20, scaling: log, target_encode: true, log_target: auto}
    ranges: *process_ranges

  gaussian_process_rotated:
    learner: gaussian_process
    gain: 3.5
    max_rows: 10000
    start: {metric: full, steps: 18, log_target: auto}
    ranges: {<<: *process_ranges, steps: [10, 18, 30], pairs: [0, 10], pair_bins: [0, 12]}

  gaussian_process_narrow:  # among hundreds of columns, it cannot find the few that matter
    learner: gaussian_process
    gain: 6
    needs: many_columns
    max_rows: 20000
    start: {top_columns: 20, scaling: log, target_encode: true, log_target: auto}
    ranges: {<<: *process_ranges, top_columns: [10, 20, 40, 80]}

  gaussian_process_sparse:
    learner: gaussian_process
    gain: 5
    needs: sparse_columns
    max_rows: 10000
    start: {scaling: sparse, steps: 6, log_target: auto}
    ranges: {smoothness: [0.5, 1.5, 2.5], steps: [3, 6, 15], top_columns: [0, 300]}

  # Forests, which need little tuning
  extra_trees:
    gain: 3.5
    start: {n_estimators: 80, max_features: 0.5, target_encode: true, log_target: auto}
    ranges: &forest_ranges
      max_features: {low: 0.15, high: 1.0}
      target_encode: [false, true]
      crosses: [0, 24, 48]
      pairs: [0, 12]

  extra_trees_crossed:
    learner: extra_trees
    gain: 4
    task: classification
    start: {n_estimators: 60, max_features: 0.7, crosses: 24, target_encode: true}
    ranges: *forest_ranges

  extra_trees_narrow:
    learner: extra_trees
    gain: 6
    needs: many_columns
    start: {n_estimators: 80, max_features: 0.5, top_columns: 30, target_encode: true, log_target: auto}
    ranges: {<<: *forest_ranges, top_columns: [15, 30, 60, 150]}

  extra_trees_rotated:
    learner: extra_trees
    gain: 1.5
    start: {n_estimators: 80, max_features: 0.5, encoding: dense, projections: 12, target_encode: true, log_target: auto}
    ranges: {<<: *forest_ranges, projections: [4, 12, 24]}

  random_forest:
    gain: 0.5
    start: {n_estimators: 80, max_features: 0.3, target_encode: true}
    ranges: *forest_ranges

  # Linear models, discriminant analysis and a support-vector machine
  linear:
    start: {C: 10.0, log_target: auto}
    ranges:
      C: {low: 0.02, high: 100.0, log: true}
      scaling: [standard, log, quantile]
      crosses: [0, 12]
      log_target: [false, true]

  linear_splines:
    learner: linear
    start: {C: 0.1, splines: 8, scaling: log, log_target: auto}
    ranges:
      C: {low: 0.01, high: 3.0, log: true}
      splines: [4, 8, 16]
      target_encode: [false, true]
      log_target: [false, true]

  linear_words:
    learner: linear
    gain: 3
    needs: words
    start: {C: 1.0, words: 40000, topics: 0, splines: 4, log_target: auto}
    ranges:
      C: {low: 0.1, high: 30.0, log: true}
      word_scores: [true, false]

  linear_sparse:
    learner: linear
    gain: 3
    needs: sparse_columns
    start: {C: 0.05, scaling: sparse, log_target: auto}
    ranges:
      C: {low: 0.005, high: 3.0, log: true}

  lda:
    gain: 0.5
    start: {shrinkage: 0.2, splines: 4}
    ranges:
      shrinkage: {low: 0.01, high: 0.6, log: true}
      splines: [0, 4]

  lda_many_classes:
    learner: lda
    gain: 8
    needs: many_classes
    start: {shrinkage: 0.02, scaling: log}
    ranges:
      shrinkage: {low: 0.001, high: 0.3, log: true}

  qda:
    gain: 0.7
    start: {shrinkage: 0.01}
    ranges:
      shrinkage: {low: 0.001, high: 0.5, log: true}
      scaling: [standard, log]

  svm:
    gain: 0.5
    max_rows: 5000
    start: {C: 3.0, gamma_factor: 0.7, log_target: auto}
    ranges:
      C: {low: 0.3, high: 100.0, log: true}
      gamma_factor: {low: 0.05, high: 4.0, log: true}

# The first is the default. The flexible ones start strongly regularised, as the members'
# predictions are nearly collinear.
meta_learners:
  nonnegative:
    start: {shrinkage: 10.0, min_weight: 0.02, robust: true, by_noise: true}
    ranges:
      shrinkage: [2.0, 10.0, 100.0]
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
    start: {rounds: 50, learning_rate: 0.08, num_leaves: 4, min_child_samples: 40, max_bin: 31}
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
refine: true
