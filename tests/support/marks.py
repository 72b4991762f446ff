"""Parameters that many tests share."""

import pytest

both_schemes = pytest.mark.parametrize("scheme", ["http", "https"])


def cases(names: str, **rows: object) -> pytest.MarkDecorator:
    """Like `parametrize`, with each row's id as its keyword."""
    return pytest.mark.parametrize(names, list(rows.values()), ids=list(rows))
