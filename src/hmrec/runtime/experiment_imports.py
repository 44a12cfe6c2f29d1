"""Loads each experiment directory as a package with a unique name, so that two experiments never share a module.

In an experiment's code, `import helper` gives `hmrec_experiment_ID.helper`.
"""

import builtins
import importlib
import inspect
import sys
import sysconfig
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import module_from_spec, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

_PACKAGE_PREFIX = "hmrec_experiment_"
_LIBRARY_DIRECTORIES = [
    Path(__file__).resolve().parents[1],
    *(Path(sysconfig.get_path(scheme)).resolve() for scheme in ("stdlib", "purelib", "platlib")),
]
_importers: dict[str, "ExperimentImporter"] = {}  # by package name
_active_importer: ContextVar["ExperimentImporter | None"] = ContextVar("active_importer", default=None)
# Custom modules that experiments imported from outside their directories -> the file's modification time.
_external_module_times: dict[str, int | None] = {}


class ExperimentImporter:
    """Imports the modules of the experiment whose main module is `file`."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.package_name = _PACKAGE_PREFIX + uuid.uuid4().hex
        self.builtins = vars(builtins) | {"__import__": self._import}
        _unload_edited_modules()
        self._unrelated_modules = set(sys.modules)
        _importers[self.package_name] = self

    def load(self) -> ModuleType:
        """Execute the main module, and return it."""
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        importlib.invalidate_caches()
        loader = _SourceLoader(self.package_name, str(self.file))
        spec = spec_from_file_location(self.package_name, self.file, loader=loader, submodule_search_locations=[])
        assert spec
        module = module_from_spec(spec)
        sys.modules[self.package_name] = module
        loader.exec_module(module)
        return module

    @property
    def search_path(self) -> list[str]:
        """The experiment directory, and the entries of `sys.path` inside it."""
        paths = [self.file.parent, *(Path(entry).resolve() for entry in sys.path)]
        return [str(path) for path in paths if path.is_relative_to(self.file.parent) and not _is_library(path)]

    def is_local(self, module_name: str) -> bool:
        """Return whether the absolute name `module_name` refers to a module in the experiment directory."""
        name = module_name.partition(".")[0]
        if f"{self.package_name}.{name}" in sys.modules:
            return True
        loaded_module = sys.modules.get(name)
        if loaded_module and not isinstance(loaded_module, _ModuleAlias) and not is_custom_module(name):
            return False
        spec = PathFinder.find_spec(name, self.search_path)
        if spec is None or spec.origin:
            return spec is not None
        external_spec = PathFinder.find_spec(name)  # a namespace package does not shadow a regular module
        return external_spec is None or not external_spec.origin

    def find_external_files(self) -> dict[Path, Path]:
        """Return the custom modules imported from outside the directory: import path -> source file."""
        files = {}
        for name in sorted(set(sys.modules) - self._unrelated_modules):
            file = _get_custom_file(name)
            if file and not name.startswith(_PACKAGE_PREFIX):
                stem = Path(*name.split("."))
                files[stem / file.name if file.name == "__init__.py" else stem.with_suffix(".py")] = file
        return files

    def _import(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> ModuleType:
        """Replace `__import__` in the experiment's modules: resolve a local `name` within the experiment's package."""
        # C code such as pickle passes an empty list, and then needs `name` itself in sys.modules.
        if level or fromlist == []:
            return builtins.__import__(name, globals, locals, fromlist or (), level)
        if not self.is_local(name):
            return self._import_external(name, fromlist or ())
        qualified_name = f"{self.package_name}.{name}"
        builtins.__import__(qualified_name, fromlist=fromlist or ())
        return sys.modules[qualified_name if fromlist else f"{self.package_name}.{name.partition('.')[0]}"]

    def _import_external(self, name: str, fromlist: Sequence[str]) -> ModuleType:
        """Import `name` from outside the experiment directory, and record the custom modules that this loads."""
        top_name = name.partition(".")[0]
        if isinstance(sys.modules.get(top_name), _ModuleAlias) and not name.startswith(_PACKAGE_PREFIX):
            del sys.modules[top_name]
        earlier_modules = set(sys.modules)
        module = builtins.__import__(name, fromlist=fromlist)
        for new_name in filter(_get_custom_file, set(sys.modules) - earlier_modules):
            _external_module_times[new_name] = _get_modification_time(new_name)
        if is_custom_module(top_name):
            self._unrelated_modules -= {
                module_name for module_name in earlier_modules if module_name.partition(".")[0] == top_name
            }
        return module


def find_importer(module_name: object) -> ExperimentImporter | None:
    """Return the importer that loaded the module `module_name`, if it is part of an experiment."""
    return _importers.get(str(module_name).partition(".")[0])


@contextmanager
def activate_importer(importer: ExperimentImporter | None) -> Iterator[None]:
    """Resolve imports in the block as the experiment of `importer` would, even if its code is not on the call stack."""
    token = _active_importer.set(importer)
    try:
        yield
    finally:
        _active_importer.reset(token)


def is_custom_module(module_name: str) -> bool:
    """Return whether `module_name` is a notebook, or a source file outside hmrec, Python and installed libraries."""
    return module_name == "__main__" or _get_custom_file(module_name) is not None


def _is_library(path: Path) -> bool:
    """Return whether `path` belongs to hmrec, the standard library or an installed package."""
    if "site-packages" in path.parts or "dist-packages" in path.parts:
        return True
    return any(path.is_relative_to(directory) for directory in _LIBRARY_DIRECTORIES)


def _get_custom_file(module_name: str) -> Path | None:
    """Return the source file of the loaded module `module_name`, or None if it has none or is a library."""
    file_name = getattr(sys.modules.get(module_name), "__dict__", {}).get("__file__")
    if not isinstance(file_name, str) or not file_name.endswith(".py"):
        return None
    file = Path(file_name).resolve()
    return None if _is_library(file) or not file.is_file() else file


def _get_modification_time(module_name: str) -> int | None:
    file = _get_custom_file(module_name)
    return file.stat().st_mtime_ns if file else None


def _unload_edited_modules() -> None:
    """If one external module has changed, unload all, since they may have imported names from it."""
    if any(_get_modification_time(name) != time for name, time in _external_module_times.items()):
        for name in _external_module_times:
            sys.modules.pop(name, None)
        _external_module_times.clear()


def _find_calling_importer() -> ExperimentImporter | None:
    """Return the importer of the innermost experiment module on the call stack, or else the active importer."""
    frame = inspect.currentframe()
    while frame:
        if importer := find_importer(frame.f_globals.get("__name__")):
            return importer
        frame = frame.f_back
    return _active_importer.get()


class _SourceLoader(SourceFileLoader):
    """Loads a module of an experiment, with the `__import__` of its importer."""

    def get_code(self, fullname: str) -> CodeType:
        """Always compile: cached bytecode counts as current after an edit within the same second."""
        return self.source_to_code(self.get_data(self.path), self.path)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__builtins__"] = _importers[self.name.partition(".")[0]].builtins
        super().exec_module(module)


class _ModuleAlias(ModuleType):
    """Forwards to a module of the calling experiment.

    `importlib.import_module` and pickle bypass `__import__`, and a pickle has the package name of an earlier load.
    """

    def __getattr__(self, attribute: str) -> Any:
        importer = _find_calling_importer()
        if importer is None or attribute.startswith("__"):
            raise AttributeError(f"module '{self.__name__}' has no attribute '{attribute}' outside its experiment")
        names = [name for name in self.__name__.split(".") if not name.startswith(_PACKAGE_PREFIX)]
        return getattr(importlib.import_module(".".join([importer.package_name, *names])), attribute)


class _AliasLoader(Loader):
    """Creates a `_ModuleAlias`."""

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _ModuleAlias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        """An alias has no code."""


class _Finder:
    """The `sys.meta_path` finder for the modules of experiments and for their aliases."""

    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if importer := find_importer(name):
            spec = PathFinder.find_spec(name, path or importer.search_path)
            if spec and isinstance(spec.loader, SourceFileLoader):
                spec.loader = _SourceLoader(name, spec.loader.path)
            return spec
        if path is None:
            caller = _find_calling_importer()
            is_alias = caller is not None and (name.startswith(_PACKAGE_PREFIX) or caller.is_local(name))
        else:
            is_alias = isinstance(sys.modules.get(name.partition(".")[0]), _ModuleAlias)
        return ModuleSpec(name, _AliasLoader(), is_package=True) if is_alias else None
