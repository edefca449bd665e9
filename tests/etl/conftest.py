import pytest

from senesce.etl import batches


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr(batches, "_BATCH_CELLS", 20_000)
    monkeypatch.setattr(batches, "_SMALL_BYTES", 0)
