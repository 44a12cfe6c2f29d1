"""Inference on a saved run: single recommendations, batch prediction and the HTML report."""

from hmrec.insight.recommender import Attended, Neighbour, Recommendation, Recommender

__all__ = ["Attended", "Neighbour", "Recommendation", "Recommender"]
