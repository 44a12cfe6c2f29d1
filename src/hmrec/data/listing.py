"""The articles that may be recommended for the days after the last transaction.

Validation must not use this module: the current articles table leaks which articles were still on sale later.
"""

import numpy as np

from hmrec.arrays import Array
from hmrec.data.dataset import Dataset
from hmrec.errors import UserError

_RECENT_DAYS = 7
_MIN_LISTED_RATIO = 0.5


def compute_offer_mask(dataset: Dataset) -> Array:
    """Return a mask, shape [articles], of those in the articles table of `dataset`, or without a table, in its input.

    Raises a UserError if the table lacks the articles of most of the last week's transactions.
    """
    path = dataset.config.find_path(dataset.config.articles)
    articles = dataset.articles
    mask = np.zeros(len(articles.id_map), dtype=bool)
    mask[articles.listed_indices if path else articles.sorted_indices] = True
    recent_articles = dataset.get_transactions(dataset.day_count - _RECENT_DAYS, dataset.day_count).article
    is_listed = mask[recent_articles]
    if is_listed.mean() < _MIN_LISTED_RATIO:
        example_id = dataset.article_ids[int(np.bincount(recent_articles[~is_listed]).argmax())]
        raise UserError(
            f"{path} lacks the articles of {1 - is_listed.mean():.0%} of the last week's purchases, such as "
            f"'{example_id}', and only listed articles are recommended. Complete the table, or remove it."
        )
    return mask
