"""The skorch training loop. Networks go in and come out as dicts of numpy arrays.

Importing this module imports torch, so it is imported only at the point of use.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import skorch
import torch
from skorch.callbacks import Callback, EarlyStopping, GradientNormClipping
from skorch.helper import predefined_split
from tqdm.auto import tqdm

Arrays = dict[str, np.ndarray]
Tensors = dict[str, torch.Tensor]
Loss = Callable[[Tensors, Tensors], torch.Tensor]
N_ROUNDS = 30  # held-out rows are scored this often, whatever the size of the table
PATIENCE = 6


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind in "fb" else torch.int64)


class _Weights(torch.nn.Module):
    """Gives the weights to train, or their less noisy moving average to judge."""

    def __init__(self, initial: Arrays):
        super().__init__()
        self.weights = torch.nn.ParameterDict({name: _tensor(a) for name, a in initial.items()})
        self.average = torch.nn.Module()
        for name, array in initial.items():
            self.average.register_buffer(name, _tensor(array))

    def forward(self, _: torch.Tensor) -> Tensors:
        held = self.weights.named_parameters() if self.training else self.average.named_buffers()
        return dict(held)


class _Batches(torch.utils.data.Dataset):
    """Fresh batches in every round. Each goes in the place of y, whose shape skorch leaves free."""

    def __init__(self, make: Callable[[], Arrays], n_batches: int):
        self.make, self.n_batches = make, n_batches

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


class _Schedule(Callback):
    """After each step: lower the learning rate, and move the average toward the weights."""

    def __init__(self, n_steps: int, progress: tqdm):
        self.n_steps, self.progress = n_steps, progress
        self.step = self.n_rounds_done = 0

    def on_batch_end(self, net: _Net, training: bool = False, **kwargs: Any) -> None:
        if not training:
            return
        self.step += 1
        for group in net.optimizer_.param_groups:
            group["lr"] = net.lr * min(1.0, 2 * (1 - self.step / self.n_steps))
        rate = max(8 / (self.step + 7), 16 / self.n_steps)
        with torch.no_grad():
            for name, average in net.module_.average.named_buffers():
                average.lerp_(net.module_.weights[name], min(rate, 1.0))

    def on_epoch_end(self, net: _Net, **kwargs: Any) -> None:
        self.n_rounds_done += 1
        self.progress.update()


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
    schedule = _Schedule(steps_per_round * N_ROUNDS, progress)
    stopper = EarlyStopping(patience=PATIENCE, threshold=0, load_best=True, sink=lambda text: None)
    net = _Net(
        _Weights(initial),
        criterion=_Criterion(loss),
        optimizer=torch.optim.AdamW,
        optimizer__weight_decay=weight_decay,
        optimizer__betas=(0.9, 0.99),
        optimizer__fused=True,
        lr=learning_rate,
        max_epochs=N_ROUNDS,
        train_split=predefined_split(_Batches(lambda: held_out, 1)),
        callbacks=[schedule, GradientNormClipping(5.0), stopper],
        device=device,
        verbose=0,
    )
    # One thread is as fast for networks this small, and gives the same weights under any n_jobs.
    n_threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with progress, torch.enable_grad():
            net.fit(_Batches(next_batch, steps_per_round))
    finally:
        torch.set_num_threads(n_threads)
    if schedule.n_rounds_done < N_ROUNDS and stopper.misses_ < PATIENCE:
        raise KeyboardInterrupt  # skorch swallowed it
    trained = {name: a.cpu().double().numpy() for name, a in net.module_.average.named_buffers()}
    if not all(np.isfinite(array).all() for array in trained.values()):
        raise FloatingPointError(f"{description} diverged. Lower its learning_rate.")
    return trained
