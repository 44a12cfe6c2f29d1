"""`Recommender`: the Python interface to a finished run or blend."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from pathlib import Path

import numpy as np
import polars as pl

from hmrec.arrays import Array, find_top_k_positive
from hmrec.components import contains_custom
from hmrec.data.histories import Histories
from hmrec.data.id_matching import find_index
from hmrec.data.schema import K
from hmrec.errors import UserError
from hmrec.features.table import Table
from hmrec.ingest.frame_tables import InputSource, open_input
from hmrec.insight.audience import DEFAULT_AUDIENCE_SIZE, build_audience, find_articles
from hmrec.insight.batch_prediction import BatchPrediction, select_article_columns
from hmrec.insight.conditions import Where
from hmrec.insight.exclusions import Exclusions
from hmrec.insight.id_files import Customers, select_customers
from hmrec.insight.list_models import RunModel, open_list_model
from hmrec.insight.list_rules import ListRequest, RuleBuilder
from hmrec.insight.similarity import NeighbourSearch
from hmrec.pipeline.cascade import Cascade
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.prediction import STORED_LIST_LENGTH, select_top_articles
from hmrec.probability.model import ProbabilityModel
from hmrec.runtime.threads import run_parallel

WhereNot = Mapping[str, str | Iterable[str]]
Only = str | Path | Iterable[str]

_MAX_ATTENDED_COUNT = 2


@dataclass(frozen=True)
class Attended:
    """An article in the customer's history, with the attention weight that it has for one recommendation."""

    article_id: str
    name: str
    date: str  # the ISO date of its last purchase
    attention: float  # from 0 to 1, summed over its purchases


@dataclass(frozen=True)
class Recommendation:
    """A recommended article, with its ranker `score`, its candidate `sources` and the most `attended` purchases."""

    article_id: str
    name: str
    score: float
    sources: dict[str, int]  # the article's rank, from 1, in each source that proposed it; best rank first
    attended: list[Attended]  # empty for a ranker without attention


@dataclass(frozen=True)
class Neighbour:
    """An article, with the cosine `similarity` between its vector and the query article's."""

    article_id: str
    name: str
    similarity: float


class Recommender:
    """Serves the saved models of a run or a blend. The first call loads and compiles them; later calls are fast.

    Opening a result with custom components runs its saved code, so open only results that you trust.

    Args:
        exp: The result's name or path, or its experiment's number.
        input_dir: The run's input, or a later version of it: a directory or `Tables`.
        output: The output directory that contains the result.
        experiment: Required only for a run that was made from an `Experiment` object with custom components.
    """

    def __init__(
        self,
        exp: str | Path = "005",
        input_dir: InputSource = "input",
        output: str | Path = "output",
        experiment: Experiment | None = None,
    ) -> None:
        with open_input(input_dir, Path(output)) as input_directory:
            self._model = open_list_model(str(exp), input_directory, Path(output), experiment)
            self._fold = self._model.fold
            self._dataset = self._fold.dataset
            self._rule_builder = RuleBuilder(self._fold)

    @property
    def runs_custom_code(self) -> bool:
        """Whether the run's experiment has a custom component."""
        return contains_custom(self._run_model.run.experiment)

    def recommend(
        self,
        customer_id: str | None = None,
        where: Where | None = None,
        search: str = "",
        *,
        where_not: WhereNot | None = None,
        only: Only | None = None,
        exclude_bought: bool = False,
        exclude: Exclusions | None = None,
        max_per: Mapping[str, int] | None = None,
        basket: Iterable[str] = (),
        count: int = K,
    ) -> list[Recommendation]:
        """Return the top `count` articles for `customer_id`, best first, or fewer if fewer pass the filters.

        Args:
            customer_id: None for a new customer, whose history is only `basket`.
            where: For each column of the articles table, the values to keep. Or conditions as `--where` takes them,
                such as ["Price>=50", "Brand=Acme"].
            search: Words that must all occur in an article's row.
            where_not: For each column of the articles table, the values to exclude.
            only: The article ids in stock, or the path of a stock file; see docs/inside.md.
            exclude_bought: Whether to exclude the articles in the history and in `basket`.
            exclude: Pairs of a customer id and an article id to exclude: a file, a frame, or tuples.
            max_per: For each column of the articles table, the most articles of the list that may share a value.
            basket: Article ids to append to the history, as purchases on the input's last day.
            count: The list length, at most 1,000.
        """
        fold, run_model = self._fold, self._run_model
        rules = self._rule_builder.build_rules(
            ListRequest(count, exclude_bought, where or (), where_not or {}, search, only, exclude, max_per or {})
        )
        basket = [article_id for article_id in _list_names(basket) if str(article_id).strip()]
        histories = self._build_histories(customer_id, basket)
        cascade = self._cascade
        retrieved = fold.retrieval(histories, rules.article_filter, rules.count)

        is_default_request = rules.article_filter == fold.offer_filter and not basket and not rules.caps
        is_stored = is_default_request and customer_id is not None and rules.count <= STORED_LIST_LENGTH
        stored_list = run_model.run.read_stored_list(int(histories.customers[0])) if is_stored else None
        if stored_list:
            retrieved = replace(retrieved, candidates=stored_list[0][None])
        table, featurize = fold.build_source_table(histories, retrieved)

        def featurize_single(candidate_indices: Array | None) -> Table:
            return replace(featurize(candidate_indices), low_latency=True)

        if stored_list:
            ranking = stored_list[0][None], stored_list[1][None]
        else:
            candidate_count = table.candidates.shape[1]
            ranking = select_top_articles(fold, cascade, table, featurize_single, candidate_count, rules.article_filter)
        (articles,), (scores,) = rules.select_articles(histories, *ranking)

        attended_lists = {}
        if (attention := cascade.attention(featurize(None))) is not None:
            is_selected = np.isin(table.candidates[0], articles)
            selected_candidates = table.candidates[0, is_selected].tolist()
            attended = self._iter_attended(histories, attention[is_selected])
            attended_lists = dict(zip(selected_candidates, attended, strict=True))
        source_ranks = _collect_source_ranks(retrieved.proposals)
        return [
            Recommendation(
                *self._get_id_and_name(article), score, source_ranks.get(article, {}), attended_lists.get(article, [])
            )
            for article, score in zip(articles.tolist(), scores.tolist(), strict=True)
            if article >= 0
        ]

    def predict(
        self,
        customers: Customers | None = None,
        count: int = K,
        *,
        columns: str | Iterable[str] = (),
        where: Where | None = None,
        where_not: WhereNot | None = None,
        search: str = "",
        only: Only | None = None,
        exclude_bought: bool = False,
        exclude: Exclusions | None = None,
        max_per: Mapping[str, int] | None = None,
    ) -> pl.DataFrame:
        """Return the rows of `predict --long`: customer_id, rank, article_id, score, probability and `columns`.

        Args:
            customers: Their ids, or a frame or a file with them. None means all. Unknown ids are logged and skipped.
            columns: Columns of the articles table to append, as text.

        The other parameters are those of `recommend`.
        """
        request = ListRequest(count, exclude_bought, where or (), where_not or {}, search, only, exclude, max_per or {})
        article_columns = select_article_columns(_list_names(columns), self._dataset)
        rules = self._rule_builder.build_rules(request)
        prediction = BatchPrediction(self._model, rules, select_customers(customers, self._dataset))
        return pl.concat(prediction.iter_rows(lambda: self._probability_model, article_columns))

    def audience(
        self, articles: str | Iterable[str], count: int = DEFAULT_AUDIENCE_SIZE, *, customers: Customers | None = None
    ) -> pl.DataFrame:
        """Return the `count` customers most likely to buy any of `articles`, as customer_id and probability.

        `customers` restricts them, as in `predict`.
        """
        if not isinstance(count, Integral) or count < 1:
            raise UserError(f"count must be a whole number of at least 1, not {count!r}.")
        article_indices = find_articles(_list_names(articles), self._dataset)
        customer_indices = select_customers(customers, self._dataset)
        return build_audience(self._probability_model, self._dataset, article_indices, customer_indices, count)

    def similar(
        self,
        article_id: str,
        count: int = K,
        *,
        where: Where | None = None,
        where_not: WhereNot | None = None,
        search: str = "",
        only: Only | None = None,
    ) -> list[Neighbour]:
        """Return the `count` nearest neighbours of `article_id`, by the cosine similarity of their Item2Vec vectors.

        Only articles with a purchase or a content vector qualify. The filters are those of `recommend`.
        """
        article = find_index(article_id, self._dataset.article_ids, "article")
        rules = self._rule_builder.build_rules(ListRequest(K, False, where or (), where_not or {}, search, only))
        count = int(np.clip(count, 1, len(self._dataset.article_ids)))
        (neighbours,), (similarities,) = self._neighbour_search.find_neighbours(
            np.array([article]), count, rules.article_filter.within
        )
        return [
            Neighbour(*self._get_id_and_name(neighbour), float(similarity))
            for neighbour, similarity in zip(neighbours, similarities, strict=True)
            if neighbour >= 0
        ]

    def similar_all(
        self,
        count: int = K,
        *,
        where: Where | None = None,
        where_not: WhereNot | None = None,
        search: str = "",
        only: Only | None = None,
    ) -> pl.DataFrame:
        """Return `similar` for every article that has neighbours, as article_id, rank, similar_id and similarity."""
        rules = self._rule_builder.build_rules(ListRequest(count, False, where or (), where_not or {}, search, only))
        return self._neighbour_search.build_table(rules.count, rules.article_filter.within)

    @property
    def _run_model(self) -> RunModel:
        if not isinstance(self._model, RunModel):
            raise UserError(
                f"{self._model.result_directory} is a blend, which serves only `predict` and `audience`. Use a run."
            )
        return self._model

    @cached_property
    def _cascade(self) -> Cascade:
        """The final ranker. The article metadata is loaded in parallel with it."""
        cascade, _ = run_parallel(lambda: self._run_model.cascade, lambda: self._dataset.article_metadata)
        return cascade

    @cached_property
    def _probability_model(self) -> ProbabilityModel:
        return ProbabilityModel.from_fold(self._fold)

    @cached_property
    def _neighbour_search(self) -> NeighbourSearch:
        return NeighbourSearch(self._fold, self._run_model.result_directory.name)

    def _build_histories(self, customer_id: str | None, basket: list[str]) -> Histories:
        dataset = self._dataset
        customer = dataset.anonymous_customer_index if customer_id is None else dataset.get_customer_index(customer_id)
        histories = self._fold.snapshot.histories(np.array([customer], dtype=np.int32))
        articles = [find_index(article_id, self._dataset.article_ids, "article") for article_id in basket]
        return histories.with_basket(np.array(articles, dtype=np.int32)) if basket else histories

    def _get_id_and_name(self, article: int) -> tuple[str, str]:
        return self._dataset.article_ids[int(article)], self._dataset.article_metadata.names[int(article)]

    def _iter_attended(self, histories: Histories, attention: Array) -> Iterator[list[Attended]]:
        """Yield the most attended history articles for each row of `attention`, shape [recommendations, purchases]."""
        # The history is reversed, so that an article's first occurrence is its latest purchase.
        articles, latest_indices, segment_ids = np.unique(
            histories.article[::-1], return_index=True, return_inverse=True
        )
        last_days = self._dataset.day_count - histories.ago[::-1][latest_indices]
        for weights in attention:
            totals = np.bincount(segment_ids, weights[::-1])
            yield [
                Attended(
                    *self._get_id_and_name(articles[index]),
                    self._dataset.get_date(int(last_days[index])).isoformat(),
                    float(totals[index]),
                )
                for index in find_top_k_positive(totals, _MAX_ATTENDED_COUNT)
            ]


def _list_names(names: str | Iterable[str]) -> list[str]:
    """Return `names` as a list. A single name or id is a list of one."""
    return [str(names)] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)


def _collect_source_ranks(proposals: dict[str, Array]) -> dict[int, dict[str, int]]:
    """Return each article's rank in each source of `proposals`, best first. Each array has shape [1, candidates]."""
    entries = [
        (rank, source_name, article)
        for source_name, articles in proposals.items()
        for rank, article in enumerate(articles[0].tolist(), 1)
    ]
    source_ranks: dict[int, dict[str, int]] = {}
    for rank, source_name, article in sorted(entries, key=lambda entry: entry[0]):
        source_ranks.setdefault(article, {})[source_name] = rank
    return source_ranks
