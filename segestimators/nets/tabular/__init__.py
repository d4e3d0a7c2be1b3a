"""Networks that learn features from tables without labels. Only ``fit`` imports torch."""

from ._autoencoder import StackedAutoencoder
from ._boltzmann import DeepBeliefNetwork, DeepBoltzmannMachine

__all__ = ["DeepBeliefNetwork", "DeepBoltzmannMachine", "StackedAutoencoder"]
