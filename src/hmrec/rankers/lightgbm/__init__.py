"""The gradient-boosted tree ranker (Ke et al., 2017). The library is imported only when this ranker is used."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from hmrec.arrays import Array
from hmrec.data.attributes import AttributeUse
from hmrec.data.snapshot import Catalogue
from hmrec.errors import UserError
from hmrec.features.table import LabelledTable, Model, Table
from hmrec.rankers.lightgbm.forest import Forest
from hmrec.rankers.lightgbm.parameters import add_defaults, normalize_names, validate_parameters
from hmrec.rankers.lightgbm.rows import build_feature_matrix, create_row_sequences
from hmrec.rankers.lightgbm.sample import TrainingSample
from hmrec.rankers.ranker import Training, read_training_report, write_training_report
from hmrec.rankers.scaled_default import ScaledDefault
from hmrec.rankers.source_mixture import SourceMixture
from hmrec.rankers.surge import compute_surge_offsets
from hmrec.runtime.lightgbm import import_lightgbm
from hmrec.runtime.progress import logger
from hmrec.runtime.threads import get_core_count
from hmrec.settings import Count, Rate, Settings, SubsamplingRatio, accept_extra_parameters

_MODEL_FILE = "model.txt"
_QUERY_COUNT_RANGE = (20_000, 100_000)  # of a small and a large training set; defaults are interpolated in between
# At either size, trees without strong regularization would memorize the best sellers of the training periods.
_SCALED_DEFAULTS = {
    "learning_rate": ScaledDefault(small=0.05, large=0.1),
    "feature_fraction": ScaledDefault(small=0.1, large=0.2),
    "l2": ScaledDefault(small=100, large=700),
    "min_data_in_leaf": ScaledDefault(small=100, large=1000),
    "negatives": ScaledDefault(small=30, large=16),
    "thinning": ScaledDefault(small=0, large=3),
}
_PARAMETERS_UNSUPPORTED_BY_FOREST = {"linear_tree", "zero_as_missing", "boosting"}


@accept_extra_parameters
@dataclass(frozen=True)
class LightGBM(Settings):
    """Ranks with LightGBM. A setting that is None gets a default by the number of training queries.

    Args:
        trees: The number of boosting iterations.
        leaves: The maximum number of leaves per tree.
        learning_rate: The shrinkage of each tree.
        negatives: The number of negatives sampled per query.
        thinning: The `threshold_ratio` of `subsample_queries`.
        objective: hmrec's listwise softmax loss, or one of two LightGBM objectives.
        feature_fraction: The fraction of the features that each tree may use.
        l2: The L2 regularization of the leaf values.
        follow_surges: Whether to calibrate the best sellers' scores to the sales forecast. It needs the candidate
            source `Forecast`, so it has no effect with `without=forecast`; the run then logs that.
        parameters: Other LightGBM parameters, which are validated and passed through. Extra keywords are added to it.
    """

    name = "lightgbm"

    trees: Count = 250
    leaves: Annotated[int, Field(ge=2, le=4096)] = 31
    learning_rate: Rate | None = None
    negatives: Count | None = None
    thinning: SubsamplingRatio | None = None
    objective: Literal["softmax", "lambdarank", "binary"] = "softmax"
    feature_fraction: Annotated[float, Field(gt=0, le=1)] | None = None
    l2: Rate | None = None
    follow_surges: bool = True
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_parameters(self.parameters, self.objective, (setting.name for setting in fields(self)))

    def resolve_defaults(self, query_count: int) -> dict[str, float]:
        """Return the values, by name, of the settings whose defaults depend on the training set's `query_count`."""
        defaults = {
            name: float(np.interp(query_count, _QUERY_COUNT_RANGE, default).round(3))
            for name, default in _SCALED_DEFAULTS.items()
        }
        return defaults | {name: getattr(self, name) for name in defaults if getattr(self, name, None) is not None}

    def fit(self, training: Training, model_directory: Path) -> None:
        """Train a booster on `training`, and save it with its training report in `model_directory`."""
        self.fit_table(training.all_lists, training.articles, training.seed, model_directory, "LightGBM")

    def fit_table(
        self, table: LabelledTable, articles: Catalogue, seed: int, model_directory: Path, label: str
    ) -> None:
        """Like `fit`, for the queries of `table` and the attributes of `articles`. `label` names it in the log."""
        try:
            self._train_booster(table, articles, seed, model_directory, label)
        except import_lightgbm().basic.LightGBMError as error:
            raise UserError(f"LightGBM: {error}") from error

    def load(self, model_directory: Path, articles: Catalogue) -> Model:
        """Return the model saved in `model_directory`, for scoring `articles`."""
        booster = import_lightgbm().Booster(model_str=(model_directory / _MODEL_FILE).read_text())
        supports_forest = _PARAMETERS_UNSUPPORTED_BY_FOREST.isdisjoint(normalize_names(self.parameters))
        predict = Forest(booster) if supports_forest else lambda columns: booster.predict(columns.T, raw_score=True)
        report = read_training_report(model_directory)
        category_codes = articles.get_attribute_codes(*report["categories"])
        mixture = SourceMixture.load(model_directory)
        surge_threshold = report.get("peak")  # only in result format 2

        def compute_scores(table: Table) -> Array:
            table = table.select(report["features"])
            scores = [
                predict(build_feature_matrix(table, query_slice, category_codes)) for query_slice in table.parts()
            ]
            offsets = mixture(table) + compute_surge_offsets(table, surge_threshold)
            return np.concatenate(scores).reshape(table.candidates.shape) + offsets

        return compute_scores

    def _get_booster_parameters(self, resolved: dict[str, float], seed: int) -> dict[str, Any]:
        """Translate the settings, with the `resolved` defaults, to LightGBM's parameters."""
        parameters = {
            "learning_rate": resolved["learning_rate"],
            "feature_fraction": resolved["feature_fraction"],
            "num_leaves": self.leaves,
            "lambda_l2": resolved["l2"],
            "min_data_in_leaf": round(resolved["min_data_in_leaf"]),
            "seed": seed,
            "num_threads": get_core_count(),
        }
        return add_defaults(parameters | normalize_names(self.parameters))

    def _train_booster(
        self, table: LabelledTable, articles: Catalogue, seed: int, model_directory: Path, label: str
    ) -> None:
        lightgbm = import_lightgbm()
        category_codes = articles.get_codes_for_use(AttributeUse.CATEGORY)
        column_names = [*table.names, *(f"category_{name}" for name in category_codes)]
        resolved = self.resolve_defaults(len(table))
        parameters = self._get_booster_parameters(resolved, seed)
        rng = np.random.default_rng(seed)
        mixture = SourceMixture.fit(table)
        sample = TrainingSample(table, mixture, round(resolved["negatives"]), resolved["thinning"], rng)
        train_set = lightgbm.Dataset(
            create_row_sequences(lightgbm.Sequence, sample, category_codes),
            sample.labels,
            # The softmax objective applies the query weights itself.
            weight=None if self.objective == "softmax" else sample.compute_row_weights(),
            group=sample.group_sizes,
            init_score=sample.logit_offsets,
            # LightGBM rejects many characters in a feature name.
            feature_name=[f"f{index}" for index in range(len(column_names))],
            categorical_feature=list(range(len(table.names), len(column_names))),
            params=parameters,
        ).construct()
        if not any(map(train_set.feature_num_bin, range(len(column_names)))):
            raise UserError(
                f"LightGBM cannot learn from {len(sample.labels)} rows: no feature can be split with "
                f"min_data_in_leaf={parameters['min_data_in_leaf']}. The input has too few purchases."
            )

        # LightGBM deep-copies its parameters, so a bound method would copy the whole sample.
        def compute_softmax_gradients(scores: Array, _train_set: object) -> tuple[Array, Array]:
            return sample.compute_gradients(scores)

        objective = compute_softmax_gradients if self.objective == "softmax" else self.objective
        tree_count = int(parameters.pop("num_iterations", self.trees))
        booster = lightgbm.train(parameters | {"objective": objective}, train_set, tree_count)
        (model_directory / _MODEL_FILE).write_text(booster.model_to_string())
        mixture.save(model_directory)
        logger.info(f"{label}: {booster.num_trees()} trees on {len(sample.labels):,} rows")
        write_training_report(
            model_directory,
            table.names,
            categories=list(category_codes),
            loss=sample.losses,
            importance=dict(zip(column_names, booster.feature_importance("gain").tolist(), strict=True)),
        )
