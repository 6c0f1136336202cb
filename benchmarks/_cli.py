"""The command line, the clock and the memory gauge that the benchmark scripts share."""

import argparse
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

import psutil


def parser(description: str | None, *, data: bool = False) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    if data:
        options.add_argument("--data", type=Path, help="the folder that holds the data set")
    options.add_argument("--out", type=Path, default=Path("benchmarks/results"), help="for results")
    return options


def timed(function: Callable[..., Any], *args: Any, **kwargs: Any) -> tuple[Any, float]:
    """Return the function's result, and the seconds that it took."""
    start = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - start


class PeakMemory:
    """The most memory that this process, or any one of its workers, holds within a block."""

    def __enter__(self) -> Self:
        self.gb, self._done = 0.0, threading.Event()
        self._watcher = threading.Thread(target=self._watch)
        self._watcher.start()
        return self

    def __exit__(self, *error: Any) -> None:
        self._done.set()
        self._watcher.join()

    def _watch(self) -> None:
        own = psutil.Process()
        while not self._done.wait(0.1):
            for process in [own, *own.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    self.gb = max(self.gb, process.memory_info().rss / 1e9)


def save(figure: Any, folder: Path, name: str) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figure.savefig(folder / name, dpi=90)
    print(f"Wrote {folder / name}")
