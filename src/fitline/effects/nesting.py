"""The effects that lie within clusters. They do not count against clustered errors, as in fixest."""

from collections.abc import Sequence

import numpy as np

from ..rows.keys import Keys
from ..rows.observations import Observations
from ..rows.recipe import Chunk
from .components import pairwise_rank
from .factors import Factor
from .fitted import Effects
from .pairs import Pairs


def nested_parameters(effects: Effects, observations: Observations, clusters: Sequence[Keys]) -> int:
    """How many of the effects' degrees of freedom those are. One always counts, for the constant."""
    nested = {
        index: levels
        for index, (factor, levels) in enumerate(zip(effects.factors, effects.levels))
        if any(_is_nested(factor, levels, cluster, observations) for cluster in clusters)
    }
    larger_first = sorted(nested, key=lambda index: -len(effects.factors[index]))
    joint_rank = pairwise_rank({index: nested[index] for index in larger_first}, effects.connected)
    return max(min(joint_rank, effects.rank) - 1, 0)


def _is_nested(factor: Factor, levels: int, cluster: Keys, observations: Observations) -> bool:
    """Whether each level lies within one cluster. It takes a pass, unless the names or the first rows settle it."""
    if cluster.name in (key.name for key in factor.keys):
        return True
    if levels < 2:
        return False

    def pairs_in(chunk: Chunk) -> Pairs:
        used = slice(None) if chunk.keep is None else chunk.keep
        codes = factor.codes(chunk.batch)[used], cluster.codes(chunk.batch)[used]
        return Pairs.of((len(factor), len(cluster)), *codes, weights=None)

    plain = Observations(observations.source, observations.recipe._replace(maps=()))
    first = next(plain.source.batches(2**62))
    ((own, clusters, _),) = pairs_in(plain.recipe.chunk(first.slice(0, 4096))).runs
    if len(np.unique(own.astype(np.int64) * len(cluster) + clusters)) > len(np.unique(own)):
        return False
    return bool(plain.reduce(pairs_in, Pairs.merge).sparse().nnz == levels)
