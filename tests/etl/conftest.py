import pytest

from senesce.etl import query


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(query, "_BATCH_CELLS", 20_000)
    monkeypatch.setattr(query, "_SMALL_BYTES", 0)
