# The members and meta-learners of the well-known stacking tutorials, as in examples/.
format: 1

slots:
  one_neighbour: {learner: knn, start: {n_neighbors: 1}}
  neighbours:
    learner: knn
    start: {n_neighbors: 4}
    ranges:
      n_neighbors: {low: 2, high: 40, log: true}
  random_forest:
    gain: 6
    start: {n_estimators: 50}
    ranges:
      max_features: {low: 0.2, high: 1.0}
      min_samples_leaf: {low: 1, high: 20, log: true}
  naive_bayes: {}

  tree_3: &tree
    learner: decision_tree
    gain: 0.5
    start: {max_depth: 3}
    ranges:
      min_samples_leaf: {low: 1, high: 30, log: true}
  tree_5: {<<: *tree, start: {max_depth: 5}}
  tree_7: {<<: *tree, start: {max_depth: 7}}
  tree_9: {<<: *tree, start: {max_depth: 9}}
  tree_11: {<<: *tree, start: {max_depth: 11}}

  svm_rbf: &svm
    learner: svm
    max_rows: 10000
    start: {kernel: rbf}
    ranges:
      C: {low: 0.1, high: 100.0, log: true}
  svm_poly: {<<: *svm, start: {kernel: poly, coef0: 1.0}}
  svm_sigmoid: {<<: *svm, start: {kernel: sigmoid}}
  linear_svm:
    ranges:
      C: {low: 0.01, high: 10.0, log: true}

meta_learners:
  logistic:
    start: {C: 0.3}
    ranges:
      C: {low: 0.01, high: 10.0, log: true}
  ridge:
    task: regression
    start: {alpha: 100.0}
    ranges:
      alpha: {low: 1.0, high: 10000.0, log: true}
  mlp_100_50:
    learner: sklearn.neural_network.MLPClassifier
    start: {hidden_layer_sizes: [100, 50], max_iter: 40}
    ranges:
      alpha: {low: 0.001, high: 3.0, log: true}
  vote: {}
  average: {}
