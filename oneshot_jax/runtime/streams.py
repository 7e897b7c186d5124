"""Named streams of random numbers, so that one seed decides everything and no two uses share draws."""

import enum

import numpy as np


class Stream(enum.IntEnum):
    """The numbers are frozen: fitted models and published figures depend on them."""

    CALIBRATION_FOLDS = 1
    CALIBRATION_TRIALS = 2
    EPISODES = 3
    SPLITS = 4
    SPLIT_PICTURES = 5
    PRIOR_CONTEXT = 6
    VALIDATION_FOLDS = 7
    SPLIT_WEIGHTS = 8
    SPARED_CLASSES = 9
    NETWORK_WEIGHTS = 40
    NETWORK_BATCHES = 41
    REHEARSALS = 50
    LEFT_OUT_EPISODES = 51
    EVIDENCE_SAMPLE = 10
    PROBES = 14
    RESAMPLES = 15
    IMPORTANCE_POINTS = 11
    POSTERIOR_DRAWS = 12
    SIMULATIONS = 13

    def rng(self, seed: int, *index: int) -> np.random.Generator:
        """`index` picks one of the stream's independent parts."""
        return np.random.default_rng([seed, self, *index])
