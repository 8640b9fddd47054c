"""The names under which a search is stored. Stores outlive releases, so these do not change."""

import json
import re
from typing import Any

from autostack.errors import AutostackError

FORMAT = 2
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
WINNER = "autostack.winner"
MODEL_ID = "autostack.model_id"
ERROR = "autostack.error"  # also on a failed trial
SEARCH = "autostack.search"  # its own id; also on its trials, so that one filter finds them all
DESCRIPTION = "mlflow.note.content"

# Tags of a trial's run
PARENT = "mlflow.parentRunId"
RECORD = "autostack.record"

# Tags of an experiment, and of a model version
MOVES_WITH_STORE = "autostack.moves_with_store"
SCORE = "autostack.selection_score"
SCORED_ON = "autostack.scored_on"

# Artifacts of a search's run
SETUP_FILE = "setup.json"
PROBLEM_FILE = "problem.pkl"
SAMPLE_FILE = "sample.pkl"
MEMBERS_FOLDER = "members"
REPORT_FILE = "report.html"

MAX_PARAM_LENGTH = 6000
MAX_TAG_LENGTH = 8000


def registered_name(name: str) -> str:
    """A search's name, without the characters that a `models:/` URI cannot hold."""
    return re.sub(r"[/\\:@?#%\x00-\x1f]|^\.+", "_", name.strip()) or "_"


def legal_key(text: str) -> str:
    """Text as one part of a param's or a metric's key."""
    return re.sub(r"[^\w-]+", "_", text, flags=re.ASCII)[:100]


def to_json(value: Any, indent: int | None = None) -> str:
    compact = None if indent else (",", ":")
    return json.dumps(
        value, indent=indent, separators=compact, default=lambda numpy_value: numpy_value.tolist()
    )


def check_format(found: int | str) -> None:
    if int(found) > FORMAT:
        raise AutostackError(
            f"This search is stored in format {found}, and this autostack reads formats up to "
            f"{FORMAT}. Update autostack from the repository that you installed it from."
        )
