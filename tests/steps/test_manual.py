"""The manual's examples run, and its links and list of settings are whole."""

import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from pydantic import BaseModel

from senesce.schemas.settings import GateSettings, Settings
from senesce.steps.promote import promote

ROOT = Path(__file__).parents[2]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


@pytest.fixture
def promoted(copied):
    for clock in ("enc", "phenoage"):
        promote(copied, f"{clock}@1", GateSettings(), force=True, reason="for the manual")
    return copied


def test_worked_queries_answer_in_a_plain_client(promoted):
    queries = blocks("sql.md", "sql")
    assert len(queries) > 8
    with duckdb.connect(promoted.root / "warehouse.duckdb", read_only=True) as client:
        for query in queries:
            rows = client.sql(query).fetchall()
            assert rows, query
            assert rows[0][-1] is not None, query


def test_python_examples(promoted, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("senesce-data").symlink_to(promoted.root)
    Path("results.csv").write_text(blocks("scoring.md", "csv")[0])
    names = {}
    for example in (*blocks("sql.md", "python"), *blocks("scoring.md", "python")):
        exec(example, names)
    assert names["scores"]["Patient"].to_list() == ["A", "B"]


def test_links_lead_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md")):
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
                anchors = [
                    re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
                ]
                assert anchor in anchors, f"{page.name}: {path}#{anchor}"


def test_every_setting_is_in_the_manual():
    def names(section):
        for name, field in section.model_fields.items():
            is_section = isinstance(field.default, BaseModel)
            yield from names(field.annotation) if is_section else [name]

    page = (ROOT / "docs" / "settings.md").read_text()
    assert [name for name in names(Settings) if f"`{name}`" not in page] == []


def test_getting_started_promotes_and_predicts_as_typed(tmp_path):
    """With the one clock that its commands name, and without the report."""
    lines = [line for block in blocks("getting-started.md", "sh") for line in block.splitlines()]
    typed = [line for line in lines if re.match(r"senesce (?!demo|report)", line)]
    (tmp_path / "senesce.toml").write_text("clocks = ['spline']")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "PREFECT_HOME": str(tmp_path / "prefect")}
    subprocess.run(["sh", "-ec", "\n".join(typed)], cwd=tmp_path, env=environment, check=True)
    assert len((tmp_path / "scores.csv").read_text().splitlines()) > 20_000
