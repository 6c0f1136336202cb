"""Random numbers as pure functions of keys, so that a row's draws never depend on its batch."""

from functools import lru_cache

import numpy as np
from scipy.stats import qmc

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, the step of SplitMix64


def _scramble(z: np.ndarray) -> np.ndarray:
    """Apply the finaliser of SplitMix64 (Steele, Lea and Flood, 2014), overwriting ``z``."""
    z ^= z >> np.uint64(30)
    z *= np.uint64(0xBF58476D1CE4E5B9)
    z ^= z >> np.uint64(27)
    z *= np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return z


def derive(keys: np.ndarray, salt: np.ndarray | int) -> np.ndarray:
    """Return an independent key for each broadcast pair of key and salt."""
    salts = np.atleast_1d(salt).astype(np.uint64)
    return _scramble(keys ^ _scramble((salts + np.uint64(1)) * _GOLDEN))


def content_keys(codes: np.ndarray, seed: int) -> np.ndarray:
    """Return one key per row, from its contents and the seed."""
    keys = derive(np.zeros(len(codes), dtype=np.uint64), seed)
    for column in codes.T:
        # NaN has many bit patterns and zero has two.
        keys = derive(keys, np.where(np.isnan(column), np.nan, column + 0.0).view(np.uint64))
    return keys


def _bits(keys: np.ndarray, size: int) -> np.ndarray:
    return (derive(keys[..., None], np.arange(size)) >> np.uint64(32)).astype(np.uint32)


def _unit_interval(bits: np.ndarray) -> np.ndarray:
    return (bits + 0.5) / 2.0**32  # never 0 or 1, where a normal quantile is infinite


def uniforms(keys: np.ndarray, size: int) -> np.ndarray:
    """Return independent uniforms in (0, 1), of shape ``(*keys.shape, size)``."""
    return _unit_interval(_bits(keys, size))


@lru_cache(maxsize=16)  # one call asks for the same few shapes in every batch
def _sobol_bits(n_points: int, size: int) -> np.ndarray:
    sobol = qmc.Sobol(min(size, qmc.Sobol.MAXDIM), bits=32, seed=0)
    points = sobol.random_base2((n_points - 1).bit_length())[:n_points]
    return (points * 2.0**32).astype(np.uint32)[:, np.arange(size) % sobol.d]


def balanced_uniforms(keys: np.ndarray, n_points: int, size: int) -> np.ndarray:
    """Return evenly spread uniforms, of shape ``(*keys.shape, n_points, size)``.

    Each key gives a Sobol sequence a random digital shift (an XOR of its bits), which leaves every
    point uniform and the keys' sets independent. Every second point is the antithetic partner,
    1 - u, of the one before it.
    """
    n_pairs = (n_points + 1) // 2
    half = _sobol_bits(n_pairs, size) ^ _bits(keys, size)[..., None, :]
    both = np.stack([half, ~half], axis=-2).reshape(*keys.shape, 2 * n_pairs, size)
    return _unit_interval(both[..., :n_points, :])


def background_noise(weights: np.ndarray) -> np.ndarray:
    """Return, for each weighted background row, a uniform number that draws it."""
    return np.cumsum(weights) - weights / 2
