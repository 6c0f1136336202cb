"""Samplers: given some columns of a row, what might the others be?

Any object that follows :class:`Sampler` can be passed as ``sampler``.
"""

from ._autoregressive import AutoregressiveSampler
from ._base import BaseSampler, Sampler
from ._blend import BlendedSampler
from ._graph import GraphSampler
from ._marginal import MarginalSampler
from ._mixture import GaussianSampler, MixtureSampler
from ._sequence import SequenceSampler
from ._tags import SamplerTags, get_sampler_tags
from ._vae import VAESampler

__all__ = [
    "AutoregressiveSampler",
    "BaseSampler",
    "BlendedSampler",
    "GaussianSampler",
    "GraphSampler",
    "MarginalSampler",
    "MixtureSampler",
    "Sampler",
    "SamplerTags",
    "SequenceSampler",
    "VAESampler",
    "get_sampler_tags",
]
