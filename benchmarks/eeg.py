"""Sec. 4.3 and Fig. 2: explain an LSTM that detects seizures in one second of EEG.

    python benchmarks/eeg.py --data FOLDER

Trains the network of App. B.3 on three quarters of the rows, and explains it on the rest. Then
checks the cumulative ASVs against networks retrained on the first steps alone (Eq. 34).
"""

from collections.abc import Iterator

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import torch
from _cli import parser, save, timed
from _data import load_eeg
from sklearn.model_selection import train_test_split
from skorch import NeuralNetClassifier
from skorch.callbacks import GradientNormClipping, LRScheduler
from torch.optim.lr_scheduler import OneCycleLR

from skasv import AsymmetricShapleyExplainer, GlobalExplanation, plot

PREFIXES = (5, 10, 25, 50, 100)
BATCH_SIZE = 128


class SeizureLSTM(torch.nn.Module):
    """An LSTM with the paper's 20 hidden units, whose last state gives the logits."""

    def __init__(self, scale: float):
        super().__init__()
        self.scale = scale
        self.lstm = torch.nn.LSTM(1, 20)
        self.head = torch.nn.Linear(20, 2)
        with torch.no_grad():  # open forget gates, so that early steps count from the start
            self.lstm.bias_hh_l0[20:40] = torch.linspace(0, 4, 20)

    def forward(self, X: torch.Tensor) -> torch.Tensor:
        _, (state, _) = self.lstm(X.T[:, :, None] / self.scale)
        return self.head(state[0])


class Slices:
    """Batches cut from whole tensors; a DataLoader would cost more than the network."""

    def __init__(self, dataset, batch_size: int, shuffle: bool = False):
        self.X = torch.tensor(dataset.X)
        self.y = torch.zeros(len(self.X)) if dataset.y is None else torch.tensor(dataset.y)
        self.batch_size, self.shuffle = batch_size, shuffle

    def __iter__(self) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        order = (torch.randperm if self.shuffle else torch.arange)(len(self.X))
        return ((self.X[rows], self.y[rows]) for rows in order.split(self.batch_size))


def train(X: np.ndarray, y: np.ndarray, n_epochs: int, seed: int) -> NeuralNetClassifier:
    torch.manual_seed(seed)
    n_steps = n_epochs * -(-len(X) // BATCH_SIZE)
    schedule = LRScheduler(OneCycleLR, step_every="batch", max_lr=0.02, total_steps=n_steps)
    return NeuralNetClassifier(
        SeizureLSTM(float(X.std())),
        criterion=torch.nn.CrossEntropyLoss,
        optimizer=torch.optim.Adam,
        max_epochs=n_epochs,
        batch_size=BATCH_SIZE,
        iterator_train=Slices,
        iterator_train__shuffle=True,
        iterator_valid=Slices,
        train_split=None,
        callbacks=[schedule, GradientNormClipping(1.0)],
        verbose=0,
    ).fit(X, y)


def gain(net: NeuralNetClassifier, X_train, X_test, y_test) -> float:
    """Return the accuracy (Sec. 2.2) that a network gains over its own mean prediction."""
    with_all = net.predict_proba(X_test)[np.arange(len(y_test)), y_test]
    return float(np.mean(with_all - net.predict_proba(X_train).mean(axis=0)[y_test]))


def draw(results: dict[str, GlobalExplanation], retrained: dict[int, float]) -> plt.Figure:
    figure, axes = plt.subplots(1, 3, figsize=(13, 3.6), layout="constrained")
    for ax, (title, result) in zip(axes, results.items(), strict=False):
        steps = np.arange(1, len(result.values) + 1)
        low, high = result.values - result.std_errors, result.values + result.std_errors
        ax.plot(steps, result.values)
        ax.fill_between(steps, low, high, alpha=0.3)
        ax.set(title=title, xlabel="time step", ylabel="share of accuracy")
    plot.cumulative(results, reference=retrained, ax=axes[2])
    return figure


def main() -> None:
    options = parser(__doc__, data=True)
    options.add_argument("--epochs", type=int, default=40)
    options.add_argument("--seed", type=int, default=0)
    given = options.parse_args()
    X, y, _ = load_eeg(given.data)
    X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=given.seed)
    net = train(X_train, y_train, given.epochs, given.seed)
    print(f"Test accuracy: {net.score(X_test, y_test):.3f} (paper: 0.983)")

    results = {}
    kinds = {"Shapley values": {"sampler": "marginal"}, "ASVs": {"causal_ordering": "sequential"}}
    for kind, settings in kinds.items():
        explainer = AsymmetricShapleyExplainer(
            net, surrogate=False, random_state=given.seed, **settings
        )
        _, fitting = timed(explainer.fit, X_train)
        results[kind], explaining = timed(explainer.explain_global, X_test, y_test)
        values = results[kind].values
        print(
            f"{kind}: fit {fitting:.0f} s, explain_global {explaining:.0f} s; step 1 gets "
            f"{values[0]:.4f}; steps 1 to 25 hold {values[:25].sum() / values.sum():.0%} of "
            f"{values.sum():.3f}"
        )
    print(f"The blend's shares are {explainer.sampler_.weights_}", flush=True)

    retrained = {}
    for n_steps in PREFIXES:
        first_train, first_test = X_train[:, :n_steps], X_test[:, :n_steps]
        short = train(first_train, y_train, given.epochs, given.seed)
        retrained[n_steps] = gain(short, first_train, first_test, y_test)
    table = pd.DataFrame({"retrained": retrained}).rename_axis(columns="steps")
    table["cumulative ASV"] = results["ASVs"].values.cumsum()[table.index - 1]
    table["difference"] = table["cumulative ASV"] - table["retrained"]
    print(table.round(3).to_string())
    save(draw(results, retrained), given.out, "eeg.png")


if __name__ == "__main__":
    main()
