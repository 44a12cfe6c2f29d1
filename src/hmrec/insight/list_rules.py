"""The options of a recommendation request, and the rules that they define for an input."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from hmrec.arrays import Array
from hmrec.candidates.retrieval import ArticleFilter, ExcludedPairs
from hmrec.candidates.scores import ArticleSubset
from hmrec.data.histories import Histories
from hmrec.data.schema import K
from hmrec.errors import UserError
from hmrec.insight.caps import Caps
from hmrec.insight.conditions import Conditions, parse_conditions
from hmrec.insight.exclusions import list_exclusion_sources, read_excluded_pairs
from hmrec.insight.id_files import format_ids, match_ids, validate_file
from hmrec.insight.stock import find_sold_out, read_stock
from hmrec.io.table_files import list_table_files
from hmrec.pipeline.fold import Fold
from hmrec.runtime.progress import logger
from hmrec.settings import Settings

_CACHE_SIZE = 16
_Stock = Path | tuple[Any, ...]  # a stock file, or the article ids in stock


@dataclass(frozen=True)
class ListRequest(Settings):
    """The list length `count` and the rules; `Recommender.recommend` describes each field.

    Construction validates all that does not depend on the input.
    """

    count: Annotated[int, Field(ge=1, le=1000)] = K
    exclude_bought: bool = False
    where: Any = ()
    where_not: Mapping[str, Any] = field(default_factory=dict)
    search: str = ""
    only: Any = None  # the path of a stock file, or the article ids in stock
    exclude: Any = None  # after construction, a list of paths and frames
    max_per: Mapping[str, Annotated[int, Field(ge=1)]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "exclude", list_exclusion_sources(self.exclude))
        if self.only is not None:
            is_file = isinstance(self.only, str | Path)
            object.__setattr__(self, "only", Path(self.only) if is_file else tuple(self.only))
        for source in (self.only, *self.exclude):
            if isinstance(source, Path):
                validate_file(source)
        _ = self.conditions

    @cached_property
    def conditions(self) -> Conditions:
        """The parsed `where`, `where_not` and `search`."""
        return parse_conditions(self.where, self.where_not, self.search)


@dataclass(frozen=True)
class ListRules:
    """A `ListRequest` in terms of article and customer indices."""

    count: int
    article_filter: ArticleFilter
    caps: Caps | None

    def select_articles(self, histories: Histories, articles: Array, scores: Array) -> tuple[Array, Array]:
        """Return the final lists for `histories`, from all ranked `articles` that pass the filter, with `scores`."""
        if self.caps:
            return self.caps.select_articles(histories, articles, scores, self.count, self.article_filter)
        return articles[:, : self.count], scores[:, : self.count]


class RuleBuilder:
    """Builds the rules for `fold`. Recent subsets are cached, so the sources reuse what they derive from each."""

    def __init__(self, fold: Fold) -> None:
        self._fold = fold
        self._dataset = fold.dataset
        self._offered_subset = fold.offer_filter.within
        self._get_subset = lru_cache(maxsize=_CACHE_SIZE)(self._build_subset)
        self._get_caps = lru_cache(maxsize=_CACHE_SIZE)(self._build_caps)
        self._get_file_pairs = lru_cache(maxsize=1)(lambda paths, _versions: read_excluded_pairs(paths, self._dataset))

    def build_rules(self, request: ListRequest) -> ListRules:
        """Return the rules of `request`. Raise a UserError if it does not fit the input."""
        subset = self._offered_subset
        if any(request.conditions) or request.only is not None:
            subset = self._get_subset(request.conditions, request.only, _get_file_version(request.only))
        caps = self._get_caps(tuple(request.max_per.items()), subset) if request.max_per else None
        article_filter = ArticleFilter(subset, request.exclude_bought, self._read_exclusions(request.exclude))
        return ListRules(request.count, article_filter, caps)

    def _read_exclusions(self, sources: list[Any]) -> ExcludedPairs | None:
        if not sources:
            return None
        if all(isinstance(source, Path) for source in sources):
            return self._get_file_pairs(tuple(sources), tuple(map(_get_file_version, sources)))
        return read_excluded_pairs(sources, self._dataset)

    def _build_caps(self, limits: tuple[tuple[str, int], ...], subset: ArticleSubset | None) -> Caps:
        return Caps(limits, self._dataset.article_metadata, self._fold.snapshot, subset)

    def _build_subset(self, conditions: Conditions, stock: _Stock | None, _file_version: object) -> ArticleSubset:
        """Return the matching articles. `_file_version` is only a cache key, so that a modified file is read again."""
        mask = np.ones(len(self._dataset.article_ids), dtype=bool) if stock is None else self._compute_stock_mask(stock)
        if any(conditions):
            mask &= conditions.compute_mask(self._dataset)
        if self._offered_subset:
            mask &= self._offered_subset.mask
        if not mask.any():
            raise UserError("No article matches the filters; expected at least one. Use fewer words or conditions.")
        return ArticleSubset(mask)

    def _compute_stock_mask(self, stock: _Stock) -> Array:
        """Return the mask [articles] of the articles that `stock` lists, except those that are sold out."""
        if isinstance(stock, Path):
            stock_name = str(stock)
            ids, quantities = read_stock(stock, self._dataset.config)
        else:
            stock_name = "`only`"
            ids, quantities = format_ids(stock), {}
        indices = match_ids(ids, self._dataset.articles, "article", stock_name)
        is_listed = np.bincount(indices[indices >= 0], minlength=len(self._dataset.article_ids)) > 0
        is_sold_out = find_sold_out(stock_name, indices, quantities, self._dataset.article_ids)
        if is_sold_out.any():
            column_names = "', '".join(quantities)
            summary = f"{is_sold_out.sum():,} of {is_listed.sum():,} articles are out of stock by '{column_names}'"
            if is_sold_out.sum() == is_listed.sum():
                raise UserError(f"{stock_name}: {summary}; expected at least one in stock.")
            logger.info(f"{stock_name}: {summary}.")
        return is_listed & ~is_sold_out


def _get_file_version(source: object) -> object:
    """Return a value that changes with the content of `source`, if that is a path."""
    stats = (file.stat() for file in list_table_files(source)) if isinstance(source, Path) else ()
    return tuple((stat.st_ctime_ns, stat.st_size) for stat in stats)
