"""The columns of the articles table as strings, with photo paths and filtering by value."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, cached_property, partial
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from hmrec.arrays import Array, compute_offsets, pad_rows
from hmrec.data import schema
from hmrec.data.id_matching import find_indices, gather_rows_by_id, pad_hm_ids
from hmrec.data.photos import get_photo_path
from hmrec.errors import UserError, create_unknown_name_error
from hmrec.io.header import normalize_column_name
from hmrec.io.value_parsing import encode_labels, fold_case, normalize_labels, split_labels

# Columns of the competition's articles table.
NAME = schema.NAME
COLOUR = "colour_group_name"
TYPE = schema.TYPE_NAME
GROUP = "product_group_name"
AUDIENCE = "index_group_name"
SECTION = "section_name"
DESCRIPTION = "detail_desc"

Conditions = Mapping[str, Sequence[str]]  # column name -> values


class ArticleMetadata:
    """A row of strings and a photo path for each article.

    Args:
        input_directory: The directory that contains the photos.
        table: The rows, in the order of the article indices.
        separators: The separator of each multi-valued column, by name.
        get_listing: Returns `listing`. Omit it if `table` is the complete articles table, which is then sorted by id.
    """

    def __init__(
        self,
        input_directory: Path,
        table: pl.DataFrame,
        separators: Mapping[str, str],
        get_listing: Callable[[], "ArticleMetadata"] | None = None,
    ) -> None:
        if get_listing is None:
            if table.is_empty():
                raise UserError(f"{input_directory} has no {schema.ARTICLES.stem}.csv with at least one article.")
            table = gather_rows_by_id(table, schema.ARTICLE, table[schema.ARTICLE].sort())
        self.input_directory = input_directory
        self.table = table
        self._separators = separators
        self._get_listing = get_listing
        self._encoded_columns: dict[str, tuple[pl.Series, sparse.csr_array]] = {}

    @classmethod
    def from_ids(
        cls, input_directory: Path, articles_table: pl.DataFrame, article_ids: pl.Series, separators: Mapping[str, str]
    ) -> "ArticleMetadata":
        """Return the metadata of `article_ids`, in that order, with nulls for an id that `articles_table` lacks."""
        table = gather_rows_by_id(articles_table, schema.ARTICLE, article_ids)
        return cls(input_directory, table, separators, cache(partial(cls, input_directory, articles_table, separators)))

    @property
    def ids(self) -> pl.Series:
        """The article ids, shape [articles]."""
        return self.table[schema.ARTICLE]

    @property
    def listing(self) -> "ArticleMetadata":
        """The metadata of the complete articles table, sorted by id. It is the same at every cutoff."""
        return self if self._get_listing is None else self._get_listing()

    def head(self, count: int) -> "ArticleMetadata":
        """Return the metadata of the first `count` articles, with the same `listing`."""
        return ArticleMetadata(self.input_directory, self.table.head(count), self._separators, lambda: self.listing)

    def gather_from_listing(self, values: Array, fill: float) -> Array:
        """Reorder `values` from the rows of `listing` to these articles. An unlisted article gets `fill`."""
        return pad_rows(values, len(values) + 1, fill)[find_indices(self.ids, self.listing.ids)]

    def column(self, name: str) -> pl.Series:
        """Return the column `name`, shape [articles], with an empty string for a missing value or column."""
        return self.table.get_column(name, default=pl.repeat("", len(self.ids), eager=True)).fill_null("")

    @cached_property
    def names(self) -> pl.Series:
        """The display names, "name, type, colour" without the missing values, shape [articles]."""
        columns = [self.column(name).replace({"": None, "Unknown": None}).alias(name) for name in (NAME, TYPE, COLOUR)]
        return pl.select(pl.concat_str(columns, separator=", ", ignore_nulls=True)).to_series()

    @cached_property
    def photos(self) -> list[Path]:
        """The expected path of each article's photo. A file name may have leading zeros that the id has lost."""
        paths = []
        for article_id, padded_id in zip(self.ids, pad_hm_ids(self.ids), strict=True):
            path = get_photo_path(self.input_directory, article_id)
            if padded_id != article_id and not path.exists():
                path = get_photo_path(self.input_directory, padded_id)
            paths.append(path)
        return paths

    @cached_property
    def photo_stamps(self) -> Array:
        """The file size and modification time of each photo, shape [articles, 2]; zeros for a missing file."""
        stats = (path.stat() if path.is_file() else None for path in self.photos)
        return np.array([(stat.st_size, stat.st_mtime_ns) if stat else (0, 0) for stat in stats], dtype=np.int64)

    def compute_match_mask(self, where: Conditions, where_not: Conditions, search: str = "") -> Array:
        """Return a mask, shape [articles], of the articles that satisfy all three arguments.

        Args:
            where: For each column, the values of which an article must have one.
            where_not: For each column, the values of which an article must have none.
            search: Words that must each occur in some column, ignoring case.
        """
        mask = np.ones(len(self.ids), dtype=bool)
        for name, values in where.items():
            mask &= self._match_values(name, values)
        for name, values in where_not.items():
            mask &= ~self._match_values(name, values)
        for word in fold_case(pl.Series([search])).item().split():
            mask &= self._search_texts.str.contains(word, literal=True).to_numpy()
        return mask

    def find_column(self, name: str) -> str:
        """Return the column of `table` for the user's `name`: a header name, or a key of shop.toml such as product."""
        column_name = normalize_column_name(name)
        for option in (column_name, *reversed(schema.ARTICLES.config_keys.get(column_name, ()))):
            if option in self.table.columns:
                return option
        raise create_unknown_name_error("article column", name, self.table.columns)

    def _match_values(self, name: str, values: Sequence[str]) -> Array:
        """Return a mask of the articles whose column `name` has one of `values`.

        A value with commas is a list of alternatives, unless the column contains that exact value.
        """
        column_name = self.find_column(name)
        labels, matrix = self.encode_column(column_name)
        is_selected = np.zeros(len(labels), dtype=bool)
        for value in values:
            alternatives = [value] if _find_label(labels, value) is not None else value.split(",")
            for alternative in alternatives:
                code = _find_label(labels, alternative)
                if code is None:
                    valid_values = labels if column_name in self._separators else self.column(column_name).unique()
                    raise create_unknown_name_error(f"article whose {name} is", alternative, valid_values)
                is_selected[code] = True
        return matrix @ is_selected

    def encode_column(self, name: str) -> tuple[pl.Series, sparse.csr_array]:
        """Return the sorted, normalised labels of the column `name`, and which of them each article has.

        The boolean matrix has shape [articles, labels]. An article without a value has the label "".
        """
        if name not in self._encoded_columns:
            if separator := self._separators.get(name):
                label_lists = split_labels(self.column(name), separator)
                labels = label_lists.explode(empty_as_null=True).fill_null("")
                offsets = compute_offsets(label_lists.list.len().clip(1).to_numpy())
            else:
                labels = normalize_labels(self.column(name)).fill_null("")
                offsets = np.arange(len(labels) + 1)
            matrix = sparse.csr_array((np.ones(len(labels), dtype=bool), encode_labels(labels) - 1, offsets))
            self._encoded_columns[name] = labels.unique().sort(), matrix
        return self._encoded_columns[name]

    @cached_property
    def _search_texts(self) -> pl.Series:
        return fold_case(self.table.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True)).to_series())


def _find_label(labels: pl.Series, value: str) -> int | None:
    """Return the index of `value` in the normalised `labels`, or None."""
    return labels.index_of(normalize_labels(pl.Series([value]).str.strip_chars()).item())
