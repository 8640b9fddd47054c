"""The records of formats 1 and 2, as the plain data of the present format."""

from typing import Any

from autostack.nesting.candidate import Member, digest
from autostack.validation.choosing import get_metric
from autostack.validation.task import Task

# They shared one dict with the learner's hyperparameters.
_SWITCHES = [
    "encoding",
    "target_encode",
    "crosses",
    "pairs",
    "pair_bins",
    "splines",
    "projections",
    "scaling",
    "log_target",
]
_WORD_BUCKETS = 2**15  # shared by the text columns


def _pick(record: Any, names: str) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names.split()}


def member(stored: dict[str, Any]) -> dict[str, Any]:
    """One of the present format, which has a recipe, is left as it is."""
    if "recipe" in stored:
        return stored
    params = dict(stored["params"])
    recipe = {name: params.pop(name) for name in stored["params"] if name in _SWITCHES}
    return stored | {"params": params, "recipe": recipe}


def member_file(new: Member) -> str:
    return f"{digest([new.learner, new.params | new.recipe])}.npz"


def trial(stored: dict[str, Any]) -> dict[str, Any]:
    """One of the present format is left as it is."""
    candidate = stored["candidate"]
    return stored | {"candidate": candidate | {"members": list(map(member, candidate["members"]))}}


def nested_member(stored: dict[str, Any]) -> dict[str, Any]:
    return stored | {"member": member(stored["member"])}


def metric(old: Any, task: Task) -> dict[str, Any]:
    """With no objective: members were trained on log loss or squared error, whatever the metric."""
    if old.perfect is not None:  # one of ours
        return get_metric(old.name, task).to_dict() | {"objective": {}}
    facts = _pick(old, "name tasks greater_is_better perfect worst on_labels smooth")
    return facts | {"objective": {}, "has_scorer": True}


def problem(old: Any) -> dict[str, Any]:
    data = old.data
    kinds = {name: _column(kind) for name, kind in data.encoder.kinds_.items()}
    texts = [column for column in kinds.values() if column["kind"] == "text"]
    for column in texts:
        column |= {"width": _WORD_BUCKETS // len(texts), "pairs": False}
    encoder = _pick(data.encoder, "types drop") | {
        "kinds": kinds,
        "columns": [vars(summary) for summary in data.encoder.columns_],
        "named": data.encoder.named_,
    }
    words = data.X.words
    matrix = _pick(data.X, "values levels names") | {
        "words": words and _pick(words, "data indices indptr") | {"shape": words._shape},
        "word_columns": (-1,) * len(texts),
    }
    dataset = _pick(data, "y target weight groups order row_ids fingerprint") | {
        "encoder": encoder,
        "X": matrix,
        "task": _pick(data.task, "kind classes positive reason"),
        "notices": [vars(notice) for notice in data.notices],
        "target_format": _column(data.target_format),
    }
    return _pick(old, "seed held_out") | {"data": dataset, "plan": _pick(old.plan, "fold ordered")}


def _column(kind: Any) -> dict[str, Any]:
    return {"kind": kind.stands_for.lower(), **vars(kind)}
