"""Digests of hmrec's source code. Custom code is never fingerprinted: it runs in every run."""

import ast
from functools import cache
from pathlib import Path

import xxhash

PACKAGE_DIRECTORY = Path(__file__).resolve().parent.parent


def is_builtin(definition: object) -> bool:
    """Return whether the class or function `definition` is defined in hmrec."""
    return str(getattr(definition, "__module__", "")).partition(".")[0] == PACKAGE_DIRECTORY.name


@cache
def compute_code_digest(module_name: str) -> str:
    """Return a digest of the hmrec module `module_name` and of all hmrec modules that it imports, transitively."""
    files = _find_files([module_name])
    queue = list(files)
    while queue:
        new_files = _find_imports(queue.pop()) - files
        files |= new_files
        queue += new_files
    return xxhash.xxh3_64_hexdigest(b"\0".join(_read_sources()[path] for path in sorted(files)))


@cache
def _read_sources() -> dict[Path, bytes]:
    """Read all files at once, so that an edit during a long run cannot change the digest of the running code."""
    return {path: path.read_bytes() for path in sorted(PACKAGE_DIRECTORY.rglob("*.py"))}


@cache
def _find_imports(file: Path) -> set[Path]:
    """Return the source files of the hmrec modules that `file` imports directly."""
    module_names: list[str] = []
    for node in ast.walk(ast.parse(_read_sources()[file])):
        if isinstance(node, ast.Import):
            module_names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package_names: tuple[str, ...] = ()
            if node.level:  # a relative import
                package_names = file.parents[node.level - 1].relative_to(PACKAGE_DIRECTORY.parent).parts
            module_name = ".".join(filter(None, [*package_names, node.module]))
            module_names += [module_name, *(f"{module_name}.{alias.name}" for alias in node.names)]
    return _find_files(module_names)


def _find_files(module_names: list[str]) -> set[Path]:
    """Return the source files of those `module_names` that are hmrec modules."""
    stems = [PACKAGE_DIRECTORY.parent.joinpath(*name.split(".")) for name in module_names]
    paths = {path for stem in stems for path in (stem / "__init__.py", stem.with_suffix(".py"))}
    return paths & _read_sources().keys()
