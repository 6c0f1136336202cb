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
N_ROUNDS = 30  # held-out rows are scored this often, whatever the size of the table
PATIENCE = 6


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.tensor(array, dtype=torch.float32 if array.dtype.kind in "fb" else torch.int64)


class _Objective(torch.nn.Module):
    """Trains the weights, and is judged on their moving average, which is less noisy."""

    def __init__(self, initial: Arrays, loss: Callable[[Tensors, Tensors], torch.Tensor]):
        super().__init__()
        self.loss = loss
        self.weights = torch.nn.ParameterDict({name: _tensor(a) for name, a in initial.items()})
        self.average = torch.nn.Module()
        for name, array in initial.items():
            self.average.register_buffer(name, _tensor(array))

    def forward(self, **batch: torch.Tensor) -> torch.Tensor:
        held = self.weights.named_parameters() if self.training else self.average.named_buffers()
        return self.loss(dict(held), batch)


class _Net(skorch.NeuralNet):
    def get_loss(self, y_pred: torch.Tensor, *args: Any, **kwargs: Any) -> torch.Tensor:
        return y_pred

    def get_iterator(self, dataset: Any, training: bool = False) -> Iterator[tuple[Tensors, None]]:
        return dataset.batches()  # a DataLoader would cost more than the network


class _Batches(torch.utils.data.Dataset):
    def __init__(self, make: Callable[[], Arrays], n_batches: int):
        self.make, self.n_batches = make, n_batches

    def batches(self) -> Iterator[tuple[Tensors, None]]:
        for _ in range(self.n_batches):
            yield {name: _tensor(array) for name, array in self.make().items()}, None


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
    loss: Callable[[Tensors, Tensors], torch.Tensor],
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
        _Objective(initial, loss),
        criterion=torch.nn.Identity,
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
