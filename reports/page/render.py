"""The results as one HTML page, which loads nothing and runs nothing."""

from pathlib import Path

from jinja2 import Environment, StrictUndefined

from senesce.reports.page.blood import blood_study
from senesce.reports.page.canvas import with_own_ids
from senesce.reports.page.concordance import concordance
from senesce.reports.page.data import exclusion_flow, quality, registry
from senesce.reports.page.layout import Section, prose
from senesce.reports.page.metabolome import metabolomic_study
from senesce.reports.page.outcomes import outcome_exhibits
from senesce.reports.page.results import Results
from senesce.reports.page.signature import FIRST_LINES
from senesce.reports.page.summary import not_computed, summary


def render(results: Results) -> str:
    parts = (summary, quality, registry, blood_study, metabolomic_study, _across, not_computed)
    environment = Environment(
        autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"prose": prose, "with_own_ids": with_own_ids}
    template = environment.from_string(Path(__file__).with_suffix(".html").read_text("utf-8"))
    page = template.render(results=results, sections=[part(results) for part in parts])
    return f"{FIRST_LINES}\n{page}"


def _across(results: Results) -> Section:
    """Each study's analyses, of the clocks that it did not have."""
    ranking = results.ranking()
    ranked = [*(ranking["clock"] if ranking.height else ()), *results.risk_clocks]
    clocks = [name for name in dict.fromkeys(ranked) if name in results.risk_clocks]
    exhibits = [
        *outcome_exhibits(results, clocks),
        *concordance(results, "nmr"),
        *exclusion_flow(results, "both"),
        *concordance(results, "both"),
    ]
    opening = (
        "The metabolomic study's analyses of health and death, made of the clocks that predict "
        "mortality. Those that look at one clock take the best of the ones that have enough "
        "deaths out of sample."
    )
    closing = [] if exhibits else ["There is no such clock to analyse."]
    return Section("outcomes", "The mortality clocks and health", [opening, *closing], exhibits)
