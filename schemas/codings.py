"""Coded answers: which codes exist, what they are called, and which stand for no answer."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

DO_NOT_KNOW, PREFER_NOT_TO_ANSWER, NONE_OF_THE_ABOVE = -1, -3, -7
SHARED_LABELS = {
    DO_NOT_KNOW: "Do not know",
    PREFER_NOT_TO_ANSWER: "Prefer not to answer",
    NONE_OF_THE_ABOVE: "None of the above",
}

# Reportability: the codes of a result beyond the assay's range, and ours for `<0.3` and `>200`.
BELOW_ASSAY_RANGE, ABOVE_ASSAY_RANGE = (2, 4), (3, 5)
BEYOND_ASSAY = BELOW_ASSAY_RANGE + ABOVE_ASSAY_RANGE
LIMIT_CODES = {"below_limit": 4, "above_limit": 5}

_ENGLISH_CENTRES = (10003, 11001, 11002, *range(11006, 11015), 11016, 11017, 11018, 11020, 11021)
_REPEAT_VISIT_CENTRES = range(11024, 11029)
COUNTRY_OF_CENTRE: dict[int, str] = {
    **dict.fromkeys((*_ENGLISH_CENTRES, *_REPEAT_VISIT_CENTRES), "England"),
    **dict.fromkeys((11003, 11022, 11023), "Wales"),
    **dict.fromkeys((11004, 11005), "Scotland"),
}


@dataclass(frozen=True)
class Coding:
    """One set of answers. Labels load on first use, as scoring needs none."""

    name: str
    missing: frozenset[int] = frozenset({DO_NOT_KNOW, PREFER_NOT_TO_ANSWER})

    @property
    def answers(self) -> dict[int, str]:
        """The codes particular to this question, with their labels."""
        return _answers()[self.name]

    @property
    def labels(self) -> dict[int, str]:
        """Every code that a file may hold."""
        return SHARED_LABELS | self.answers


@cache
def _answers() -> dict[str, dict[int, str]]:
    import tomllib

    tables = tomllib.loads(Path(__file__).with_name("codings.toml").read_text(encoding="utf-8"))
    return {
        name: {int(code): label for code, label in labels.items()}
        for name, labels in tables.items()
    }
