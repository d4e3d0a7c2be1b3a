"""Graph cuts, random walks and best paths on the voxel grid."""

from ._denoiser import MRFDenoiser
from ._fuzzy import FuzzyConnectedness
from ._minimize import minimize_energy
from ._random_walker import RandomWalker
from ._refiner import GraphCutRefiner
from ._seeded_cut import SeededGraphCut

__all__ = [
    "FuzzyConnectedness",
    "GraphCutRefiner",
    "MRFDenoiser",
    "RandomWalker",
    "SeededGraphCut",
    "minimize_energy",
]
