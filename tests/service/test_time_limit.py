import pytest

from counterflow.errors import InvalidRequestError
from service.routes import lookups


def test_the_time_counts_from_the_first_step(monkeypatch):
    limit = lookups.TimeLimit(30)
    for now in (100, 129):
        monkeypatch.setattr(lookups, "monotonic", lambda now=now: now)
        limit("stage", 1, 3)
    monkeypatch.setattr(lookups, "monotonic", lambda: 131)
    with pytest.raises(InvalidRequestError, match=r"30 s.*'max_nodes'"):
        limit("stage", 2, 3)
