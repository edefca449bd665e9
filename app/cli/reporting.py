"""The report, and the demonstration that ends in one."""

import shlex
from pathlib import Path

import click

from senesce.cli.options import ANY_PATH, current_settings, given_warehouse, open_warehouse, senesce
from senesce.cli.output import print_rows, tell
from senesce.schemas.location import warehouse_path

_NEXT_STEPS = """
These people are simulated. The report is {report}. Next:

  senesce sql "select clock, stddev(age_acceleration) from production_scores group by clock"{place}
  senesce models show enc@production{place}
  senesce fields              # what to export from UK Biobank
  senesce run extract.csv     # your own data"""


@senesce.command()
def demo() -> None:
    """Run everything on a small simulated extract."""
    from senesce.etl.simulate import CENSOR_DATE
    from senesce.schemas.settings import IngestSettings, Settings
    from senesce.steps.demo import demo_warehouse
    from senesce.steps.describe import list_models
    from senesce.warehouse.store import Warehouse

    root, report_path = demo_warehouse(warehouse_path(given_warehouse())), Path("senesce-demo.html")
    tell(f"Simulating a cohort into {root}")
    from senesce.flows.demo import demo

    # Built without the user's settings, which are for the user's data.
    ingest = IngestSettings(censor_date=CENSOR_DATE)
    demo(Settings.model_construct(warehouse=root, ingest=ingest), report_path)
    with Warehouse(root).snapshot() as snapshot:
        print_rows(list_models(snapshot))
    place = f" --warehouse {shlex.quote(str(root))}" * (root != warehouse_path())
    print(_NEXT_STEPS.format(report=report_path, place=place))


@senesce.command()
@click.option("--out", type=ANY_PATH, default="senesce-report.html", help="Where to write it.")
def report(out: Path) -> None:
    """Write both studies' analyses as one self-contained HTML file."""
    from senesce.reports.page.signature import FIRST_LINES
    from senesce.steps.destination import check_destination

    open_warehouse()
    settings = current_settings()
    check_destination(out, FIRST_LINES.encode())
    from senesce.flows.report import report

    print(report(settings, out))
