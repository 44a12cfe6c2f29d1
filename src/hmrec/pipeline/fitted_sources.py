"""The candidate sources of one fold."""

from functools import partial

from hmrec.candidates.retrieval import Retrieval
from hmrec.candidates.scores import Scorer, Source
from hmrec.components import Conditional, DeclaresTraining, contains_custom, get_builtin_key
from hmrec.data.schema import K
from hmrec.data.snapshot import Snapshot
from hmrec.errors import UserError
from hmrec.pipeline.experiment import Experiment
from hmrec.pipeline.fitted_state import ComponentStore, SavedState
from hmrec.pipeline.output_key import OutputKey, compute_fitted_digest
from hmrec.runtime.device import get_device
from hmrec.runtime.progress import profile_stage
from hmrec.runtime.threads import run_in_background
from hmrec.settings import get_component_name


class FittedSources:
    """Fits each source of `experiment` on `snapshot` once, on first use, with the entries of `saved_state` if any.

    Attributes:
        stores: The store of each source, by source name.
    """

    def __init__(self, experiment: Experiment, snapshot: Snapshot, saved_state: SavedState | None) -> None:
        self._sources = {
            get_component_name(source): source
            for source in experiment.candidates
            if not isinstance(source, Conditional) or source.applies_to(snapshot)
        }
        if not any(source.quota for source in self._sources.values()):
            raise UserError("The input has no events for the sources with a quota; expected another source.")
        self._list_size = experiment.list_size
        self._snapshot = snapshot
        self._scorers: dict[str, Scorer] = {}
        self._retrieval: Retrieval | None = None
        self.stores = {
            name: ComponentStore(snapshot.store.cache, name, contains_custom(source), saved_state)
            for name, source in self._sources.items()
        }

    def fit_source(self, name: str) -> Scorer:
        """Return the scorer of the source `name`."""
        if name not in self._scorers:
            article_count = len(self._snapshot.articles)
            if article_count < K:
                raise UserError(f"Only {article_count} articles are visible at the cutoff; expected at least {K}.")
            self._scorers[name] = self._sources[name].fit(self._snapshot.with_store(self.stores[name]))
        return self._scorers[name]

    def fit_retrieval(self) -> Retrieval:
        """Return the retrieval that merges the proposals of all sources."""
        if self._retrieval is None:
            with profile_stage("fit sources"):
                self._fit_builtin_sources()
                # This fits the custom sources, one at a time.
                scorers = {name: self.fit_source(name) for name in self._sources}
            quotas = {name: source.quota for name, source in self._sources.items()}
            self._retrieval = Retrieval(self._snapshot, scorers, quotas, self._list_size)
        return self._retrieval

    def compute_key(self) -> OutputKey:
        """Return the key of the candidates and of the sources' columns. This fits the custom sources."""
        keys: list[object] = []
        is_persistent = True
        for name, source in self._sources.items():
            if not contains_custom(source):
                keys.append(get_builtin_key(source, self._snapshot))
                continue
            with profile_stage("fit sources"):
                digest = compute_fitted_digest(self.fit_source(name))
            keys.append((name, source.quota, digest))
            is_persistent &= digest is not None
        device = get_device() if any(map(_is_trainable, self._sources.values())) else None
        return OutputKey((FittedSources, keys, device, self._list_size), is_persistent)

    def _fit_builtin_sources(self) -> None:
        """Fit the built-in sources concurrently. Training stays on the calling thread, where Ctrl-C interrupts it."""
        names = [name for name, source in self._sources.items() if not contains_custom(source)]
        trainable_names = [name for name in names if _is_trainable(self._sources[name])]
        with run_in_background(partial(self.fit_source, name) for name in names if name not in trainable_names):
            for name in trainable_names:
                self.fit_source(name)


def _is_trainable(source: Source) -> bool:
    return isinstance(source, DeclaresTraining) and source.trains
