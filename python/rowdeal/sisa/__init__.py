"""Exact unlearning by SISA training (Bourtoule et al., "Machine Unlearning").

Rows are dealt into shards, one model each. A shard is trained on more and more of its slices, with
a checkpoint after each, so forgetting a row retrains one shard from one slice. A `Container` holds
the deal and the ledger of requests, and a `Trainer` keeps its checkpoints up to date.
docs/unlearning.md is the manual.
"""

from rowdeal.sisa._aggregation import mean_probability, vote
from rowdeal.sisa._audit import Audit, Finding
from rowdeal.sisa._container import Container
from rowdeal.sisa._costs import Cost, Plan, estimate
from rowdeal.sisa._errors import DatasetError, UntrainedError
from rowdeal.sisa._ledger import Request
from rowdeal.sisa._simulation import request_risk, simulate_requests
from rowdeal.sisa._trainer import Step, Trainer

__all__ = [
    "Audit",
    "Container",
    "Cost",
    "DatasetError",
    "Finding",
    "Plan",
    "Request",
    "Step",
    "Trainer",
    "UntrainedError",
    "estimate",
    "mean_probability",
    "request_risk",
    "simulate_requests",
    "vote",
]
