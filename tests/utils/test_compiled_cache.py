"""Compiled code needs no writable folder, and is never older than its source."""

import importlib
import sys
import tempfile

import pytest

CALLEE = """
from skasv._utils._compiled import inlined

@inlined
def step(x):
    return x + {step}
"""
CALLER = """
from skasv._utils._compiled import compiled
from toy_callee import step
from toy_constants import FACTOR

@compiled
def run(x):
    return FACTOR * step(x)
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Return a function that upgrades a toy package, and imports its kernel afresh."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "toy_caller.py").write_text(CALLER)

    def forget():
        for name in ("toy_caller", "toy_callee", "toy_constants"):
            sys.modules.pop(name, None)
        importlib.invalidate_caches()

    def upgrade(step, factor):
        (tmp_path / "toy_callee.py").write_text(CALLEE.format(step=step))
        (tmp_path / "toy_constants.py").write_text(f"FACTOR = {factor}")
        forget()
        return importlib.import_module("toy_caller").run

    yield upgrade
    forget()


def test_a_kernel_is_cached_until_a_callee_or_a_constant_changes(install):
    assert install(step=1, factor=2)(1) == 4
    again = install(step=1, factor=2)
    assert again(1) == 4
    assert again.stats.cache_hits
    assert install(step=10, factor=2)(1) == 22
    assert install(step=10, factor=3)(1) == 33


def test_a_kernel_runs_where_nothing_can_be_written(install, monkeypatch):
    def refuse(**_):
        raise OSError(30, "Read-only file system")

    imported_earlier = install(step=1, factor=2)
    monkeypatch.setattr(tempfile, "TemporaryFile", refuse)  # by which numba tries a folder
    assert imported_earlier(1) == 4
    imported_later = install(step=2, factor=2)
    assert imported_later(1) == 6
    assert imported_later.stats.cache_path is None
