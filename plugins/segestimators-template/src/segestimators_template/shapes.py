"""A fusion rule: average the atlases' shapes instead of counting their votes."""

import numpy as np
from scipy.ndimage import distance_transform_edt
from scipy.special import softmax
from segestimators.atlas import Ballot

FARTHEST = 10  # in voxels, so that an atlas which lacks a structure cannot veto it


def average_shapes(ballot: Ballot) -> np.ndarray:
    """Favour the class in which a voxel lies deepest on average (Rohlfing and Maurer, 2007).

    It gives smoother structures than a majority does. Its cost grows with the number of classes.
    """
    steps = np.divide(ballot.atlases.spacing, min(ballot.atlases.spacing))
    voting = ballot.votes >= 0  # an atlas abstains where it has no data
    depths = np.zeros((len(ballot.voxels), ballot.n_classes))
    for codes, votes in zip(ballot.atlases.codes, voting.T, strict=True):
        for code in range(ballot.n_classes):
            inside, outside = codes == code, (codes != code) & (codes >= 0)
            depth = _distance_to(outside, steps) - _distance_to(inside, steps)
            depths[votes, code] += depth.ravel()[ballot.voxels[votes]]
    return softmax(depths / voting.sum(axis=1, keepdims=True), axis=1)


def _distance_to(region: np.ndarray, steps: np.ndarray) -> np.ndarray:
    if not region.any():
        return np.full(region.shape, FARTHEST)
    return np.minimum(distance_transform_edt(~region, sampling=steps), FARTHEST)
