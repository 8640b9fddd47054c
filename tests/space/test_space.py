import pytest
from tables import mixed_table, problem_of

from autostack import AutostackError
from autostack.learners import LEARNERS
from autostack.learners.pretrained import PRETRAINED
from autostack.model.meta_learners import META_LEARNERS
from autostack.space.binding import BoundSpace
from autostack.space.loading import load_space, shipped_spaces


@pytest.mark.parametrize("kind", ["binary", "regression"])
@pytest.mark.parametrize("name", shipped_spaces())
def test_shipped_spaces_serve_both_tasks(name, kind):
    assert len(BoundSpace(load_space(name), problem_of(*mixed_table(kind))).starts) >= 4


def test_full_has_everything():
    space = load_space("full")
    assert {slot.learner for slot in space.slots.values()} == set(LEARNERS) - set(PRETRAINED)
    assert set(space.meta_learners) == set(META_LEARNERS)


def test_extending_merges_adds_and_removes(write_space):
    path = write_space("""
extends: fast
slots:
  svm: null
  linear:
    start: {C: 1e-2}
    ranges: {splines: null}
  mine:
    learner: sklearn.linear_model.SGDClassifier
    ranges:
      alpha: {low: 1e-5, high: 1e-1, log: true}
""")
    slots = load_space(path).slots
    assert list(slots) == ["lightgbm", "linear", "extra_trees", "mine"]
    assert slots["linear"].start == load_space("fast").slots["linear"].start | {"C": 0.01}
    assert list(slots["linear"].ranges) == ["C"]
    assert slots["mine"].ranges["alpha"].low == 1e-5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_space_saved_on_windows(tmp_path, encoding):
    path = tmp_path / "space.yaml"
    path.write_bytes("# größer\r\nslots:\r\n  knn:\r\n".encode(encoding))
    assert list(load_space(path).slots) == ["knn"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("slot: {knn: {}}", "slot: unknown key. Did you mean 'slots'"),
        ("slots: {a: {learner: lightgmb}}", "slots.a.learner: .*Did you mean 'lightgbm'"),
        ("slots: {knn: {range: {}}}", "slots.knn.range: .*Did you mean 'ranges'"),
        ("slots: {knn: {start: {n_neighbours: 3}}}", "start.n_neighbours: .*'n_neighbors'"),
        ("slots: {svm: {ranges: {C: {low: 1, hihg: 2}}}}", "ranges.C.hihg: .*'high'"),
        ("slots: {svm: {ranges: {C: {low: 3, high: 2}}}}", "ranges.C: low is above high"),
        ("slots: {svm: {ranges: {C: 3}}}", "ranges.C: A range is a list"),
        ("slots: {svm: {start: {scaling: quantil}}}", "Did you mean 'quantile'"),
        ("slots: {a: {learner: no.such.Thing}}", "slots.a.learner: cannot use"),
        ("slots: {svm: {}}\nmeta_learners: {gredy: {}}", "Did you mean 'greedy'"),
        ("extends: defualt", "extends: .*Did you mean 'default'"),
        ("extends: space.yaml", "extends itself"),
        ("slots:\n  svm: {}\n  svm: {}", "line 3: 'svm' is given twice"),
        ("slots: {cv: {learner: svm}}", "slots.cv: that name is a parameter"),
        ("slots: [", "line 1"),
        ("format: 2", "newer release"),
        ("", "YAML mapping"),
    ],
)
def test_a_mistake_names_the_file_the_key_and_the_nearest_name(write_space, text, message):
    with pytest.raises(AutostackError, match=rf"space\.yaml: .*{message}"):
        load_space(write_space(text))


def test_a_learner_without_weights_is_left_out_with_a_notice():
    X, y = mixed_table("binary")
    bound = BoundSpace(load_space("classic"), problem_of(X, y, weight=X["a"].abs()))
    assert "neighbours" not in bound.slots
    assert any(
        "neighbours" in notice.message and "weights" in notice.message for notice in bound.notices
    )


def test_small_tables_get_only_plain_meta_learners():
    bound = BoundSpace(load_space("default"), problem_of(*mixed_table("binary", rows=100)))
    assert set(bound.meta_learners) == {"nonnegative", "greedy", "average", "vote"}


def learners_of(space):
    return {slot.learner for slot in space.slots.values()}


def test_include_and_exclude_name_slots_or_learners():
    assert learners_of(load_space("default", include=["mlp", "knn"])) == {"mlp", "knn"}
    assert "lightgbm" not in load_space("default", include=["linear"]).meta_learners
    assert "lightgbm" not in learners_of(load_space("default", exclude=["lightgbm"]))
    assert "mlp" in load_space("default", exclude=["mlp_noisy"]).slots
    with pytest.raises(AutostackError, match="Did you mean 'xgboost'"):
        load_space("default", exclude=["xgbost"])
    with pytest.raises(AutostackError, match="no learner is left"):
        load_space("default", include=["mlp"], exclude=["mlp"])


def test_an_own_learner_is_a_slot_that_a_space_may_tune():
    from sklearn.linear_model import Lasso

    tuned = {"slots": {"mine": {"ranges": {"alpha": [0.1, 1.0]}}}}
    space = load_space(tuned, include=["ridge"], learners={"mine": Lasso(max_iter=7)})
    assert list(space.slots) == ["mine", "ridge"]
    assert space.slots["mine"].ranges == {"alpha": [0.1, 1.0]}
    with pytest.raises(AutostackError, match=r"mine\.ranges\.alfa.*'alpha'"):
        load_space({"slots": {"mine": {"learner": Lasso, "ranges": {"alfa": [1]}}}})


def test_a_slot_is_used_only_on_the_tables_that_it_is_meant_for():
    conditions = {
        "always": {},
        "fitting": {"min_rows": 100, "max_rows": 300, "task": "classification"},
        "large": {"min_rows": 201},
        "small": {"max_rows": 199},
        "numbers": {"task": "regression"},
        "wide": {"needs": "many_columns"},
    }
    slots = {name: {"learner": "linear", **keys} for name, keys in conditions.items()}
    bound = BoundSpace(load_space({"slots": slots}), problem_of(*mixed_table("binary", rows=200)))
    assert list(bound.slots) == ["always", "fitting"]


def test_a_member_omits_a_hyperparameter_of_the_other_task():
    space = load_space({"slots": {"svm": {"start": {"epsilon": 0.3}}}})
    for kind in "binary", "regression":
        params = BoundSpace(space, problem_of(*mixed_table(kind))).starts["svm"].params
        assert ("epsilon" in params) == (kind == "regression")
