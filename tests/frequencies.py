"""Draws set against the probabilities that they should have."""

import numpy as np
from scipy.stats import chisquare


def assert_follows(draws, weights):
    """A chi-square test in which rare outcomes share one cell, and impossible ones fail."""
    weights = np.ravel(weights)
    seen = np.bincount(draws, minlength=len(weights))
    assert len(seen) == len(weights)
    assert not seen[weights == 0].any()
    due = weights / weights.sum() * len(draws)
    common = due >= 5
    assert common.sum() > 1
    if due[~common].sum() < 5:
        common[np.flatnonzero(common)[due[common].argmin()]] = False
    seen, due = (np.append(cells[common], cells[~common].sum()) for cells in (seen, due))
    assert chisquare(seen, due).pvalue > 1e-4
