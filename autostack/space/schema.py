"""The form of a search space."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    PositiveFloat,
    PositiveInt,
    Tag,
    model_validator,
)

FORMAT = 1


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Interval(_Strict):
    """Whole numbers if both ends are whole, else real ones."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _check_ends(self) -> Self:
        if not self.low <= self.high:
            raise ValueError("low is above high")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs a low above 0")
        return self


def _form(value: Any) -> str | None:
    if isinstance(value, dict | Interval):
        return "[interval]"
    return "[choices]" if isinstance(value, list) else None


Range = Annotated[
    Annotated[Interval, Tag("[interval]")]
    | Annotated[list[JsonValue], Field(min_length=1), Tag("[choices]")],
    Discriminator(
        _form,
        custom_error_type="range",
        custom_error_message="A range is a list of choices, or {low: ..., high: ...}",
    ),
]


def _is_unset(value: Any) -> bool:
    """Such a key is left out, so that a space has the same fingerprint in every release."""
    return value is None


class Entry(_Strict):
    """A learner, the hyperparameters that it starts with, and those that the study may vary."""

    learner: str
    start: dict[str, JsonValue] = {}
    ranges: dict[str, Range] = {}
    task: Literal["classification", "regression"] | None = None
    max_rows: PositiveInt | None = None
    min_rows: PositiveInt | None = Field(default=None, exclude_if=_is_unset)


class Slot(Entry):
    gain: PositiveFloat = 1.0  # what it is expected to add to a stack, relative to other slots
    # "words" are those of free text, or of categories that are phrases
    needs: Literal["text", "words", "many_classes", "many_columns", "sparse_columns"] | None = (
        Field(default=None, exclude_if=_is_unset)
    )


Name = Annotated[str, Field(pattern=r"^[A-Za-z][A-Za-z0-9]*([_-][A-Za-z0-9]+)*$", max_length=60)]


class Space(_Strict):
    """Of the meta-learners, `use_probas` and `passthrough`, the first listed is the default."""

    format: Literal[1] = 1
    slots: dict[Name, Slot] = Field(min_length=1)
    meta_learners: dict[Name, Entry] = Field(
        {"nonnegative": Entry(learner="nonnegative")}, min_length=1
    )
    use_probas: list[bool] = Field([True, False], min_length=1)
    passthrough: list[bool] = Field([False, True], min_length=1)
