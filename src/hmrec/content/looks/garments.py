"""Classifies articles by category, product type, wearer and detector label, from the columns of articles.csv."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from hmrec.arrays import Array
from hmrec.data.article_metadata import AUDIENCE, GROUP, SECTION, TYPE, ArticleMetadata
from hmrec.errors import UserError
from hmrec.io.value_parsing import encode_labels, normalize_labels

ANYONE, CHILDREN, MEN, WOMEN = range(4)  # the wearer codes
# Searched in an article's index group and section; the first match applies. Divided is H&M's line for young women.
_PATTERN_BY_WEARER = {
    CHILDREN: r"\b(baby|child|kid|boy|girl)",
    MEN: r"\b(men|mens|menswear|man|male)\b",
    WOMEN: r"\b(ladies|wom[ae]n|female|divided)",
}
# Searched in an article's product group, then in its product type; the first match applies.
_PATTERN_BY_DETECTOR_LABEL = {
    "full": r"full body|dresses|dress$|gown|jumpsuit|playsuit|romper|dungaree",
    "top": r"upper body|outerwear|knitwear|(\btop|shirt|blouse|sweater|jumper|hoodie|cardigan|jacket|coat|blazer)s?\b",
    "bottom": r"lower body|\b(bottoms?|skirts?|trousers|pants|jeans|shorts|leggings|chinos)\b",
}
# The product groups whose tops and bottoms are not visible in street photos.
_EXCLUDED_GROUP_PATTERN = r"swim|under|night|lingerie|socks"


@dataclass(frozen=True)
class Garments:
    """The integer codes that decide which articles can be combined in an outfit. Every array is [articles]."""

    category: Array  # the product group, or the product type if there is no group; 0 if both are missing
    product_type: Array  # 0 if it is missing
    wearer: Array  # ANYONE, CHILDREN, MEN or WOMEN

    @classmethod
    def from_metadata(cls, article_metadata: ArticleMetadata) -> Self:
        """Classify the articles of `article_metadata`. Raise a UserError if they have fewer than two categories."""
        groups = _normalize_column(article_metadata, GROUP)
        product_types = _normalize_column(article_metadata, TYPE)
        categories = encode_labels(groups.fill_null(product_types))
        if categories.max() < 2:
            raise UserError(
                f"The looks model needs at least 2 garment categories, but the columns {GROUP} and {TYPE} of "
                f"articles.csv define {categories.max()}."
            )
        wearer_texts: pl.Series = article_metadata.column(AUDIENCE) + " " + article_metadata.column(SECTION)
        wearer_texts = wearer_texts.str.to_lowercase()
        wearer_masks = [wearer_texts.str.contains(pattern).to_numpy() for pattern in _PATTERN_BY_WEARER.values()]
        wearers = np.select(wearer_masks, list(_PATTERN_BY_WEARER), ANYONE)
        return cls(categories.astype(np.int16), encode_labels(product_types).astype(np.int16), wearers.astype(np.int8))

    def append_worn_pairs(self, pair_count: int) -> Self:
        """Return a copy with `pair_count` alternating tops and bottoms appended, for the crops of worn looks.

        The tops share one new category and product type, and the bottoms another. Their wearer is ANYONE.
        """
        code_offsets = np.tile([1, 2], pair_count)
        return type(self)(
            np.append(self.category, self.category.max() + code_offsets),
            np.append(self.product_type, self.product_type.max() + code_offsets),
            np.append(self.wearer, np.full(2 * pair_count, ANYONE)),
        )

    def are_substitutes(self, articles: Array, other_articles: Array) -> Array:
        """Return whether `articles` and `other_articles`, which broadcast, share a category or a product type."""
        is_substitute = self.product_type[articles] == self.product_type[other_articles]
        is_substitute &= self.product_type[articles] > 0
        is_substitute |= self.category[articles] == self.category[other_articles]
        return is_substitute

    def have_conflicting_wearers(self, articles: Array, other_articles: Array) -> Array:
        """Return whether `articles` and `other_articles`, which broadcast, have different wearers other than ANYONE."""
        wearers = self.wearer[articles]
        other_wearers = self.wearer[other_articles]
        return (wearers != other_wearers) & (wearers != ANYONE) & (other_wearers != ANYONE)


def assign_detector_labels(article_metadata: ArticleMetadata) -> Array:
    """Return "top", "bottom", "full" or "" for each article of `article_metadata`, by its group or else its type."""
    groups = _normalize_column(article_metadata, GROUP).fill_null("")
    product_types = _normalize_column(article_metadata, TYPE).fill_null("")
    product_types = product_types.set(groups.str.contains(_EXCLUDED_GROUP_PATTERN), "")
    masks, labels = [], []
    for column in (groups, product_types):
        for label, pattern in _PATTERN_BY_DETECTOR_LABEL.items():
            masks.append(column.str.contains(pattern).to_numpy())
            labels.append(label)
    return np.select(masks, labels, "")


def _normalize_column(article_metadata: ArticleMetadata, column_name: str) -> pl.Series:
    """Return the normalised values of `column_name`, with null for an empty or "unknown" value."""
    return normalize_labels(article_metadata.column(column_name)).replace(["", "unknown"], None)
