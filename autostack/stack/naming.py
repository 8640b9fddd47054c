"""Members' names, and reaching members by name through `get_params` and `set_params`."""

from collections import Counter
from typing import Any, Self

from sklearn.base import BaseEstimator

from autostack.errors import AutostackError, did_you_mean


class NamedMembers(BaseEstimator):
    """An estimator whose `members` are estimators or (name, estimator) pairs."""

    members: Any

    @property
    def named_members(self) -> dict[str, Any]:
        """The members as given, by name, without those set to None or "drop"."""
        return {name: member for name, member in _name(self.members) if not _is_dropped(member)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        params = super().get_params(deep=deep)
        for name, member in _name(self.members) if deep else []:
            params.setdefault(name, member)
            if hasattr(member, "get_params") and not isinstance(member, type):
                params.update({f"{name}__{key}": v for key, v in member.get_params().items()})
        return params

    def set_params(self, **params: Any) -> Self:
        """Set the whole list first, then members by name, then the members' own parameters."""
        self.members = params.pop("members", self.members)
        own, pairs = self.get_params(deep=False), _name(self.members)
        swaps = {name: params.pop(name) for name, _ in pairs if name in params and name not in own}
        if any(swaps.get(name, member) is not member for name, member in pairs):
            # Spelling the names out keeps them, whatever is swapped in or dropped.
            self.members = [(name, swaps.get(name, member)) for name, member in pairs]
        known = [*own, *dict(pairs)]
        for name in (key.partition("__")[0] for key in params):
            if name not in known:
                hint = did_you_mean(name, known)
                raise AutostackError(f"The stack has no parameter or member {name!r}. {hint}")
        return super().set_params(**params)

    def _checked_members(self) -> dict[str, Any]:
        if not self.named_members:
            raise AutostackError("members must be a list of estimators or (name, estimator) pairs.")
        reserved = self.get_params(deep=False)
        for name, count in Counter(name for name, _ in _name(self.members)).items():
            if count > 1:
                raise AutostackError(f"{count} members are named {name!r}.")
            if "__" in name or name in reserved:
                raise AutostackError(f"A member cannot be named {name!r}: it reads as a parameter.")
        return self.named_members


def _name(members: Any) -> list[tuple[str, Any]]:
    """Name each bare estimator after its class; a repeated class is numbered from 1."""
    if not isinstance(members, list | tuple):
        return []
    totals = Counter(type(member).__name__.lower() for member in members)
    seen: Counter[str] = Counter()
    pairs = []
    for member in members:
        if isinstance(member, list | tuple) and len(member) == 2 and isinstance(member[0], str):
            pairs.append((member[0], member[1]))
            continue
        name = type(member).__name__.lower()
        seen[name] += 1
        pairs.append((f"{name}-{seen[name]}" if totals[name] > 1 else name, member))
    return pairs


def _is_dropped(member: Any) -> bool:
    return member is None or (isinstance(member, str) and member == "drop")
