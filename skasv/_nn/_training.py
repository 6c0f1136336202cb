"""The skorch training loop. Networks go in and come out as dicts of numpy arrays.

Importing this module imports torch, so it is imported only at the point of use.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import skorch
import torch
from skorch.callbacks import Callback, EarlyStopping, GradientNormClipping, LRScheduler
from skorch.helper import predefined_split
from torch.optim.lr_scheduler import LambdaLR
from torch.optim.swa_utils import AveragedModel, get_ema_multi_avg_fn
from tqdm.auto import tqdm

Arrays = dict[str, np.ndarray]
Tensors = dict[str, torch.Tensor]
Loss = Callable[[Tensors, Tensors], torch.Tensor]
N_ROUNDS = 30  # held-out rows are scored this often, whatever the size of the table
PATIENCE = 6  # rounds without a better score; a fifth of the run outlasts a noisy stretch
ADAM_BETAS = (0.9, 0.99)  # the usual 0.999 remembers 1,000 steps, which is most of a run here
MAX_GRADIENT_NORM = 5.0  # one outlier under a narrow normal must not undo the training
AVERAGING_POWER = 7  # so that the average leans on the last eighth of the steps so far
LONGEST_AVERAGE = 1 / 16  # of the whole run; a longer average lags behind the weights


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind in "fb" else torch.int64)


def _learning_rate_factor(step: int, n_steps: int) -> float:
    """Hold the rate for half of the run, then lower it in a straight line to zero."""
    return min(1.0, 2 * (1 - step / n_steps))


def _move_average(averages: Any, weights: Any, n_averaged: Any, n_steps: int) -> None:
    """Apply polynomial-decay averaging (Shamir and Zhang, 2013), with a limit on its memory."""
    rate = (AVERAGING_POWER + 1) / (int(n_averaged) + 1 + AVERAGING_POWER)
    rate = max(rate, 1 / (LONGEST_AVERAGE * n_steps))
    get_ema_multi_avg_fn(decay=1 - rate)(averages, weights, n_averaged)


class _Weights(torch.nn.Module):
    """Gives the weights to train, or their less noisy moving average to judge."""

    def __init__(self, initial: Arrays, n_steps: int):
        super().__init__()
        self.weights = torch.nn.ParameterDict({name: _tensor(a) for name, a in initial.items()})
        self.average = AveragedModel(
            self.weights, multi_avg_fn=partial(_move_average, n_steps=n_steps)
        ).requires_grad_(False)

    def forward(self, _: torch.Tensor) -> Tensors:
        return dict((self.weights if self.training else self.average.module).named_parameters())


class _Batches(torch.utils.data.Dataset):
    """Fresh batches in every round. Each goes in the place of y, whose shape skorch leaves free."""

    def __init__(self, make: Callable[[], Arrays], n_batches: int):
        self.make = make
        self.n_batches = n_batches

    def __iter__(self) -> Iterator[tuple[torch.Tensor, Tensors]]:
        for _ in range(self.n_batches):
            yield torch.zeros(1), {name: _tensor(array) for name, array in self.make().items()}


class _Criterion(torch.nn.Module):
    def __init__(self, loss: Loss):
        super().__init__()
        self.loss = loss

    def forward(self, weights: Tensors, batch: Tensors) -> torch.Tensor:
        return self.loss(weights, batch)


class _Net(skorch.NeuralNet):
    def get_iterator(self, dataset: _Batches, training: bool = False) -> _Batches:
        return dataset  # a DataLoader would cost more than the network


class _Averaging(Callback):
    def on_batch_end(self, net: _Net, training: bool = False, **kwargs: Any) -> None:
        if training:
            net.module_.average.update_parameters(net.module_.weights)


class _Rounds(Callback):
    """Count the finished rounds, and show them."""

    def __init__(self, progress: tqdm):
        self.progress = progress
        self.n_done = 0

    def on_epoch_end(self, net: _Net, **kwargs: Any) -> None:
        self.n_done += 1
        self.progress.update()


@torch.inference_mode(False)  # the caller may be in it, and nothing trains there
def train_network(
    initial: Arrays,
    loss: Loss,
    next_batch: Callable[[], Arrays],
    held_out: Arrays,
    *,
    n_steps: int,
    learning_rate: float,
    weight_decay: float = 0.0,
    device: str = "cpu",
    description: str,
    verbose: int = 0,
) -> Arrays:
    """Minimise ``loss(weights, batch)``, and return the weights that did best on ``held_out``."""
    steps_per_round = -(-n_steps // N_ROUNDS)
    progress = tqdm(total=N_ROUNDS, desc=description, unit="round", disable=not verbose)
    n_steps = steps_per_round * N_ROUNDS
    rounds = _Rounds(progress)
    factor = partial(_learning_rate_factor, n_steps=n_steps)
    schedule = LRScheduler(LambdaLR, lr_lambda=factor, step_every="batch", event_name=None)
    stopper = EarlyStopping(patience=PATIENCE, threshold=0, load_best=True, sink=lambda text: None)
    clipping = GradientNormClipping(MAX_GRADIENT_NORM)
    net = _Net(
        _Weights(initial, n_steps),
        criterion=_Criterion(loss),
        optimizer=torch.optim.AdamW,
        optimizer__weight_decay=weight_decay,
        optimizer__betas=ADAM_BETAS,
        optimizer__fused=True,
        lr=learning_rate,
        max_epochs=N_ROUNDS,
        train_split=predefined_split(_Batches(lambda: held_out, 1)),
        callbacks=[schedule, _Averaging(), rounds, clipping, stopper],
        device=device,
        verbose=0,
    )
    # One thread is as fast for networks this small, and gives the same weights under any n_jobs.
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with progress, torch.enable_grad():
            net.fit(_Batches(next_batch, steps_per_round))
            progress.total = rounds.n_done  # training that stops early has finished too
    finally:
        torch.set_num_threads(n_threads)
    if rounds.n_done < N_ROUNDS and stopper.misses_ < PATIENCE:
        raise KeyboardInterrupt  # skorch swallowed it
    averaged = net.module_.average.module.named_parameters()
    trained = {name: a.cpu().double().numpy() for name, a in averaged}
    if not all(np.isfinite(array).all() for array in trained.values()):
        raise FloatingPointError(f"{description} diverged. Lower its learning_rate.")
    return trained
