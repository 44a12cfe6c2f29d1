"""Fast, non-cryptographic checksums of files."""

import hashlib
from pathlib import Path

import xxhash


def compute_checksum(path: Path) -> str:
    """Return the XXH3-128 digest of the file `path`, in hexadecimal."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxhash.xxh3_128).hexdigest()


def compute_checksums(directory: Path) -> dict[str, str]:
    """Return the checksum of each file under `directory`, by its relative POSIX path, in sorted order."""
    files = (path for path in sorted(directory.rglob("*")) if path.is_file())
    return {path.relative_to(directory).as_posix(): compute_checksum(path) for path in files}
