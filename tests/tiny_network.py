"""Trains a tiny Kumo-Tabular on its makers' synthetic prior. `python tiny_network.py DIR` too."""

import sys
from pathlib import Path

SIZES = {
    "cell_channels": 16,
    "num_embedding_layers": 1,
    "num_embedding_heads": 2,
    "num_inducing_points": 4,
    "num_frequencies": 4,
    "num_readout_tokens": 2,
    "icl_channels": 32,
    "num_icl_layers": 2,
    "num_icl_heads": 2,
}
COLUMNS, ROWS, CONTEXT_ROWS = 3, 64, 48
TABLES, BATCH, STEPS = 2_500, 8, 1_000


def draw_tables(task):
    """Small tables from shallow causal graphs, which a tiny network can learn."""
    import torch
    from sdm import prior
    from sdm.prior import tabular

    scm = tabular.SCMPrior(
        tabular.SchemaSampler(task, COLUMNS, 0.0, 2, num_classes=prior.UniformInt(2, 3)),
        prior.RandomCauchyDAGSampler(num_nodes=prior.UniformInt(2, 3)),
        latent_channels=1,
        root_sampler=prior.NormalRootSampler(),
        random_fn=prior.RandomLinear(),
        parent_merger=prior.ConcatParentMerger(),
        numerical_converter=prior.IdentityConverter(),
        categorical_converter=prior.NearestNeighborConverter(p=2.0),
    )
    tables = [table for _ in range(TABLES) if (table := scm.sample(ROWS)) is not None]
    X = standardised(torch.stack([x.numerical for x, _ in tables]))
    if task == "classification":
        y = torch.stack([y.categorical.code[:, 0] for _, y in tables]).long()
        targets = standardised(torch.nn.functional.one_hot(y).float())
    else:
        y = standardised(torch.stack([y.numerical[:, 0] for _, y in tables]))
        targets = y[..., None]
    explained = (X @ torch.linalg.lstsq(X, targets, driver="gelsd").solution).var(1).amax(1)
    return X[explained > 0.5], y[explained > 0.5]


def start_as_a_smoother(network):
    """Have each row attend to similar ones from the first step, which saves most of the time."""
    import torch

    with torch.no_grad():
        network.row_embedding.cell_embedding.num_freq *= 0.4
        torch.nn.init.eye_(network.row_embedding.row_blocks[0].attn.out_lin.weight)
        for name, weight in network.named_parameters():
            if ".y_" in name:  # labels must not drown the features
                weight *= 0.2
        for layer in network.icl_block.layers:
            queries, keys, _ = layer.attn.qkv_lin.weight.chunk(3)
            keys.copy_(queries)


def standardised(values):
    return (values - values.mean(1, keepdim=True)) / (values.std(1, keepdim=True) + 1e-6)


def train(task, path):
    import torch
    from sdm.models.kumo.tabular.model import _KumoTabular

    torch.manual_seed(0)
    classifies = task == "classification"
    config = SIZES | {"num_classes": 10 * classifies, "num_quantiles": 999 * (not classifies)}
    network, (X, y) = _KumoTabular(**config), draw_tables(task)
    start_as_a_smoother(network)
    optimiser = torch.optim.Adam(network.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS)
    levels, is_category = torch.arange(1, 1000) / 1000, torch.zeros(BATCH, COLUMNS, dtype=bool)
    for _ in range(STEPS):
        batch = torch.randint(len(X), [BATCH])
        known, wanted = y[batch, :CONTEXT_ROWS], y[batch, CONTEXT_ROWS:]
        predicted = network.forward_train(X[batch], known, is_category)
        if classifies:
            loss = torch.nn.functional.cross_entropy(predicted.mT, wanted)
        else:
            residuals = wanted[..., None] - predicted
            loss = (residuals * (levels - (residuals < 0).float())).mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
        schedule.step()
    torch.save({"config": config, "state_dict": network.state_dict()}, path)


def train_both(folder):
    """Write a folder that `--foundation-weights` accepts."""
    (folder / "small").mkdir(parents=True, exist_ok=True)
    train("classification", folder / "small" / "classifier.pt")
    train("regression", folder / "small" / "regressor.pt")
    return folder


if __name__ == "__main__":
    train_both(Path(sys.argv[1]))
