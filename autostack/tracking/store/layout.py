"""The names under which a search is stored. Stores outlive releases, so these do not change.

A search's name is its experiment and its registered model. The search is a parent run, and each of
its trials is a child run.
"""

import json
import re
from typing import Any

from autostack.errors import AutostackError

FORMAT = 4
CHAMPION = "champion"
UNNAMED_EXPERIMENT = "autostack"

# Tags of a search's run
FORMAT_TAG = "autostack.format"  # also on its experiment
NAME = "autostack.name"
ATTEMPT = "autostack.attempt"  # the marker's token; also on the models that the attempt logged
ACTIVE_AT = "autostack.active_at"
ELAPSED = "autostack.elapsed"
FINGERPRINT = "autostack.fingerprint."  # followed by data, folds, metric or space
DERIVED_FROM = "autostack.derived_from"
PROMOTED_TRIAL = "autostack.promoted_trial"  # the run of the trial that it delivers
PROJECT = "autostack.project"  # stands for the folder that it was started in
WINNER = "autostack.winner"  # the trial's number
MODEL_ID = "autostack.model_id"  # also on a version
VERSION = "autostack.version"  # that its model became
ERROR = "autostack.error"  # also on a failed trial
SEARCH = "autostack.search"  # its own id; also on the runs that the UI's table lists with it
MODEL_MEMBERS = "autostack.model_members"  # those that its model has; also on its winner
TARGETS = "autostack.targets"  # how many, if several; each has a search that is its child run
PART = "autostack.part"  # of such a child: its target's position
DESCRIPTION = "mlflow.note.content"

# Tags of a trial's run
PARENT = "mlflow.parentRunId"
RECORD = "autostack.record"
WON = "autostack.won"

# Other tags
COPY_OF = "autostack.copy_of"  # of a version with another threshold: the search's own model's id
MOVES_WITH_STORE = "autostack.moves_with_store"  # of an experiment
EVALUATES = "autostack.evaluates"  # of a run of evaluations: the model's id
EVALUATED_SEARCH = "autostack.evaluated_search"  # of a run of evaluations: the model's search
REQUEST = "autostack.request"  # of a run or model: finds it, if the server's answer was lost

# Artifacts of a search's run
SETUP_FILE = "setup.json"
CONFIG_FILE = "search.yaml"
PROBLEM_FILE = "problem.npz"
SCORER_FILE = "scorer.pkl"
SAMPLE_FILE = "sample.parquet"
RESULT_FILE = "result.json"
PREDICTIONS_FILE = "predictions.npy"
MEMBERS_FOLDER = "members"
REPORT_FILE = "report.html"
# These describe the model. A resume copies them to SUPERSEDED_FOLDER/<model id> and writes anew.
ENDING_FILES = (PREDICTIONS_FILE, REPORT_FILE, RESULT_FILE)
SUPERSEDED_FOLDER = "superseded"

# MLflow cuts or refuses what is longer, in characters.
MAX_PARAM_LENGTH = 6000
MAX_TAG_LENGTH = 8000
MAX_DESCRIPTION_LENGTH = 5000
MAX_RUN_NAME_LENGTH = 250
MAX_NAME_LENGTH = 200  # of a search, to leave room for what its run's name adds


def registered_name(name: str) -> str:
    """Replace the characters of a search's name that a ``models:/`` URI cannot hold."""
    return re.sub(r"[/\\:@?#%\x00-\x1f]|^\.+", "_", name.strip()) or "_"


def legal_key(text: str) -> str:
    """Turn any text into something that MLflow accepts as part of a key."""
    return re.sub(r"[^\w-]+", "_", text, flags=re.ASCII)[:100]


def to_json(value: Any, indent: int | None = None) -> str:
    """Write JSON in which NumPy's arrays and scalars are lists and numbers."""
    compact = None if indent else (",", ":")
    return json.dumps(
        value, indent=indent, separators=compact, default=lambda numpy_value: numpy_value.tolist()
    )


def check_format(found: int | str) -> None:
    """Refuse a search that a later release stored."""
    if int(found) > FORMAT:
        raise AutostackError(
            f"This search is stored in format {found}, and this autostack reads formats up to "
            f"{FORMAT}. Update autostack from the repository that you installed it from."
        )
