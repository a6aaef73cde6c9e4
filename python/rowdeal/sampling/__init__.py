"""Choose rows by what a model has learnt, blend corpora, and shuffle whole documents."""

from rowdeal.sampling._adaptive import AdaptiveSampler
from rowdeal.sampling._batches import Batches
from rowdeal.sampling._loader import AdaptiveLoader, LabelledBatch
from rowdeal.sampling._orders import by_group, mix
from rowdeal.sampling._pairs import PairSampler

__all__ = [
    "AdaptiveLoader",
    "AdaptiveSampler",
    "Batches",
    "LabelledBatch",
    "PairSampler",
    "by_group",
    "mix",
]
