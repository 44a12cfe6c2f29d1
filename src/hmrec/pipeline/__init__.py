"""`Experiment`, and the folds, training and prediction that execute it."""

from hmrec.pipeline.experiment import Experiment

__all__ = ["Experiment"]
