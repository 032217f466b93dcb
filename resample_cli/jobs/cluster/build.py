"""What tells this copy of the program from another. Workers are asked for it by name."""

import hashlib
from importlib.metadata import version
from pathlib import Path


def _digest_of_sources() -> str:
    """Two installs from a Git URL may differ though their version is the same."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256()
    for file in sorted(package.rglob("*.py")):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


BUILD = f"{version('resample-cli')}+{_digest_of_sources()}"
