"""Unpickles an old search's problem into blank records, so that none of its code is run."""

import io
import pickle
from typing import Any

_ARRAY_MAKERS = {
    ("numpy", "dtype"),
    ("numpy", "ndarray"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
}


class Blank:
    """Stands for any class, function or object. It keeps the attributes that it is given."""

    stands_for = ""

    def __new__(cls, *_: Any, **__: Any) -> "Blank":
        return super().__new__(cls)

    def __init__(self, *_: Any, **__: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        if isinstance(state, dict):
            vars(self).update(state)

    def _ignore(self, *_: Any) -> "Blank":
        return self

    __call__ = __setitem__ = append = extend = add = _ignore


class _Unpickler(pickle.Unpickler):
    run_foreign_code = False

    def find_class(self, module: str, name: str) -> Any:
        is_ours = module.partition(".")[0] == "autostack"
        if (module, name) in _ARRAY_MAKERS or (self.run_foreign_code and not is_ours):
            return super().find_class(module, name)
        return type("Blank", (Blank,), {"stands_for": name})


def load_blank(pickled: bytes, *, run_foreign_code: bool = False) -> Any:
    """With `run_foreign_code`, only our own classes are blank."""
    unpickler = _Unpickler(io.BytesIO(pickled))
    unpickler.run_foreign_code = run_foreign_code
    return unpickler.load()
