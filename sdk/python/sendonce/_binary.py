"""Finding the binary that the platform wheel installs."""

from pathlib import Path


def bundled() -> str | None:
    """It is this package's own release, and its folder need not be on PATH. The pure wheel has none."""
    from importlib.metadata import distributions  # Slow to import, and `connect` does not need it.

    installed = distributions(name="sendonce", path=[str(Path(__file__).parent.parent)])
    paths = (Path(file.locate()) for each in installed for file in each.files or () if file.name == "sendonce")
    return next((str(path) for path in paths if path.is_file()), None)
