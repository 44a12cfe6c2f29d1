"""The base class of the neural rankers. The Keras backend is imported only in `fit` and `load`."""

from pathlib import Path

from hmrec.data.snapshot import Catalogue, Snapshot
from hmrec.features.table import Model
from hmrec.rankers.neural.settings import NetworkSettings
from hmrec.rankers.ranker import Training
from hmrec.runtime.device import get_device, resolve_precision


class NeuralRanker(NetworkSettings):
    """A ranker whose model is a `ListNetwork`. Subclasses implement `create_network`."""

    def stamp(self, snapshot: Snapshot) -> object:
        """Return the device and the precision, which the trained weights depend on, for the cache key."""
        return get_device(), resolve_precision(self.precision)

    def fit(self, training: Training, model_directory: Path) -> None:
        """Train a network on `training`, and save it in `model_directory`."""
        from hmrec.rankers.neural.training import train_network

        train_network(self, training, model_directory)

    def load(self, model_directory: Path, articles: Catalogue) -> Model:
        """Return the model saved in `model_directory`, for scoring `articles`."""
        from hmrec.rankers.neural.scoring import NetworkModel

        return NetworkModel.load(self, model_directory, articles)
