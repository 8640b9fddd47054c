"""Runs the pretrained networks of NVIDIA's package `structured-data-models`.

No other learner touches PyTorch, and this module imports it only to load a network. The package
can load weights only from the hub, so the builders repeat what its pinned version does with a file.
"""

import copy
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from autostack.errors import AutostackError


def build_kumo_tabular(path: Path, task: str) -> Any:
    """Build Kumo-Tabular Small. A file of other sizes has the keys `config` and `state_dict`."""
    from sdm.models.kumo.tabular import model

    network = model.KumoTabular(task, "small", pretrained=False, device="meta")
    state = _read(path)
    if "config" in state:
        network.models[task] = model._KumoTabular(**state["config"], device="meta")
        state = state["state_dict"]
    state = {k.replace(".sdpa.query_scaling.", ".query_scaling."): v for k, v in state.items()}
    network.models[task].load_state_dict(state, assign=True)
    return network


def build_tabicl(path: Path, task: str) -> Any:
    """Build TabICLv2 from a checkpoint in the format of its makers."""
    from sdm.models.tabiclv2 import ckpt, model

    network = model.TabICLv2(task, pretrained=False, device="meta")
    state = ckpt.remap_ckpt(_read(path)["state_dict"], is_classifier=task == "classification")
    network.models[task].load_state_dict(state, assign=True)
    return network


def _read(path: Path) -> dict[str, Any]:
    """Read a checkpoint without running code from it."""
    import torch

    return torch.load(path, map_location="cpu", weights_only=True)


def sees_gpu() -> bool:
    """Tell whether PyTorch can use a GPU in this process. Asking takes none of its memory."""
    import torch

    return torch.cuda.is_available()


@cache
def load(build: Callable[[Path, str], Any], path: Path, task: str, wants_gpu: bool) -> Any:
    """Load a network once in each process, onto a GPU if one is wanted and there is one."""
    try:
        network = build(path, task)
    except Exception as error:  # a file of another kind fails in any number of ways
        raise AutostackError(
            f"{path} does not hold this network's weights ({type(error).__name__})."
        ) from error
    return network.to("cuda" if wants_gpu and sees_gpu() else "cpu").eval()


class Context:
    """Training rows that a network has read, by which it predicts other rows.

    The last columns of `X` are category codes, with these numbers of `levels`. The package's own
    recipe then scales and shuffles the columns for each view, as the network was trained.
    """

    def __init__(
        self,
        network: Any,
        X: np.ndarray,
        y: np.ndarray,
        levels: np.ndarray,
        classification: bool,
        views: int,
        seed: int,
    ) -> None:
        import torch

        self._network = copy.copy(network)  # which shares the weights, but has its own cache
        self._device = next(network.parameters()).device
        self._levels, self._classification = levels, classification
        target = self._table(y[:, None], np.array([y.max() + 1] if classification else [], int))
        generator = torch.Generator(self._device).manual_seed(seed)
        with self._precision():
            features = self._table(X, levels)
            self._network.fit(features, target, num_estimators=views, generator=generator)

    def predict(self, X: np.ndarray) -> np.ndarray:
        """Predict a column for each class of the context, in order, or 999 rising quantiles."""
        with self._precision():
            answer = self._network.predict(self._table(X, self._levels))
        predicted = answer.numerical.double().cpu().numpy()
        if self._classification:  # the views shuffle the classes, and the columns' names follow
            return predicted[:, np.argsort([int(name) for name in answer.numerical_columns])]
        return np.sort(predicted, axis=1)

    def _precision(self) -> Any:
        """Use half precision on a GPU only. Most CPUs emulate it, several times more slowly."""
        import torch

        return torch.autocast(self._device.type, torch.float16, self._device.type == "cuda")

    def _table(self, X: np.ndarray, levels: np.ndarray) -> Any:
        """Make the package's table of numbers and categories, in which -1 is a missing code."""
        import sdm
        import torch

        n_numbers, names = X.shape[1] - len(levels), [str(n) for n in range(X.shape[1])]
        codes = torch.tensor(np.nan_to_num(X[:, n_numbers:], nan=-1), dtype=torch.int64)
        return sdm.TableTensor(
            columns={"numerical": names[:n_numbers], "categorical": names[n_numbers:]},
            numerical=torch.tensor(X[:, :n_numbers], dtype=torch.float32),
            categorical=sdm.CategoricalTensor(codes, [torch.arange(n) for n in levels.tolist()]),
        ).to(self._device)
