"""Biological-age scores from UK Biobank extracts."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    from senesce.steps.predict import Scorer

__all__ = ["load"]


def load(
    reference: str | Path,
    warehouse: str | Path | None = None,
    *,
    impute_from: str | Path | None = None,
) -> Scorer:
    """A model to score with: `enc@production`, `enc@3`, an exported file or a published clock.

    `phenoage` and `enc-published` need no warehouse, and score a partial panel only with
    `impute_from`, a trained version that covers their markers.
    """
    from senesce.steps.predict import Scorer, load_model

    return Scorer(load_model(reference, warehouse, impute_from))
