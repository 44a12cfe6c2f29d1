"""The tagger's attributes, their classes, and the class labels of the articles."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.article_metadata import AUDIENCE, GROUP, TYPE, ArticleMetadata
from hmrec.errors import UserError
from hmrec.io.value_parsing import encode_labels, normalize_labels

# The columns of articles.csv that the tagger predicts. The network requires the group first and the type second.
LOSS_WEIGHT_BY_ATTRIBUTE = {
    GROUP: 1.0,
    TYPE: 1.5,
    "perceived_colour_master_name": 1.0,
    "graphical_appearance_name": 1.0,
    AUDIENCE: 1.0,
}
ATTRIBUTES = tuple(LOSS_WEIGHT_BY_ATTRIBUTE)


@dataclass(frozen=True)
class AttributeLabels:
    """The classes of each attribute, and each article's class."""

    class_names: dict[str, list[str]]  # by attribute; each class has its most frequent spelling
    class_indices: Array  # [articles, attributes]; -1 where the value is missing

    @classmethod
    def from_metadata(cls, article_metadata: ArticleMetadata) -> Self:
        """Encode the attribute columns of `article_metadata`. Values that normalise equally form one class."""
        class_names = {}
        index_columns = []
        for attribute in ATTRIBUTES:
            values = article_metadata.column(attribute).replace("", None)
            class_indices = encode_labels(normalize_labels(values)) - 1
            if class_indices.max() < 0:
                raise UserError(f"The tagger needs the column {attribute} of articles.csv, which is missing or empty.")
            class_names[attribute] = (
                pl.DataFrame({"class_index": class_indices, "spelling": values})
                .filter(pl.col("class_index") >= 0)
                .group_by("class_index")
                .agg(pl.col("spelling").mode().min())
                .sort("class_index")["spelling"]
                .to_list()
            )
            index_columns.append(class_indices)
        return cls(class_names, np.stack(index_columns, axis=1))

    @property
    def group_type_pairs(self) -> list[list[int]]:
        """The distinct pairs [group index, type index] of the articles."""
        pairs = self.class_indices[:, :2]
        complete_pairs = pairs[(pairs >= 0).all(axis=1)]
        if not len(complete_pairs):
            raise UserError(f"No article has both a {GROUP} and a {TYPE}.")
        return np.unique(complete_pairs, axis=0).tolist()
