"""Writing a comparison out: the terminal's table, the report and summary.json."""

import warnings
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import jinja2

from hpenv.experiments.console import print_table
from hpenv.experiments.evaluation.comparison import FORMAT, Comparison
from hpenv.experiments.report import figures, glossary, learning, sequences, tables
from hpenv.experiments.report.plots import Plot, write_pdf
from hpenv.files import write_json, write_text

OUTPUTS = ("summary.json", "report.html", "plots", "tables")
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True, lstrip_blocks=True
)


@dataclass
class Section:
    """A part of a report that is more than one comparison."""

    name: str
    title: str
    note: str
    table: tables.Table
    figures: dict[str, Any]
    plots: list[Plot] = field(default_factory=list)
    verdicts: list[str] = field(default_factory=list)


def withdraw(out: Path) -> None:
    """Remove an earlier report, so that a run that stops halfway is not taken for whole."""
    plots = (
        "success",
        "precision",
        "normalised_precision",
        "eao",
        "precision_recall",
        "f_score",
        "speed",
        "accuracy_robustness",
        "learning",
        "policies",
        "attributes",
    )
    names = ("ranking", "probabilities", "sequences", "subsets", "attributes")
    written = [f"tables/{name}.{kind}" for name in names for kind in ("csv", "tex")]
    for name in ("summary.json", "report.html", *written, *(f"plots/{plot}.pdf" for plot in plots)):
        (out / name).unlink(missing_ok=True)


def publish(comparison: Comparison, out: Path, title: str) -> None:
    scored = bool(comparison.with_truth)
    found = {"ranking": tables.ranking(comparison), "sequences": tables.by_sequence(comparison)}
    optional = {kind: tables.by_group(comparison, kind) for kind in ("subsets", "attributes")}
    optional["probabilities"] = tables.probabilities(comparison)
    found |= {name: table for name, table in optional.items() if table}
    headline = figures.headline_plots(comparison) if scored else {}
    gains, training = learning.gain_plots(comparison), learning.training_plots(comparison)
    sections = {
        "learning": gains + training,
        "policies": figures.behaviour_plots(comparison),
        "attributes": figures.group_plots(comparison),
    }
    _write_parts(out, found, {name: [plot] for name, plot in headline.items()} | sections)
    verdicts = tables.verdicts(comparison)
    page = _TEMPLATES.get_template("report.html").render(
        title=title,
        command=comparison.command,
        version=comparison.version,
        facts=glossary.facts(comparison),
        baselines=glossary.baselines(comparison),
        comparison=comparison,
        tables=found,
        verdicts=verdicts,
        headline=headline,
        gains=gains,
        training=training,
        sections=sections,
        details=sequences.details(comparison),
        most_rows=sequences.MOST_ROWS,
    )
    write_text(out / "report.html", page)
    write_json(out / "summary.json", comparison.summary())
    print_table(found["ranking"].header, found["ranking"].rows)
    print(*verdicts, f"{comparison.coverage}. Report: {out / 'report.html'}", sep="\n")


def publish_sections(sections: list[Section], out: Path, title: str, about: str, command: str) -> None:
    _write_parts(out, {one.name: one.table for one in sections}, {one.name: one.plots for one in sections})
    page = _TEMPLATES.get_template("sections.html").render(
        title=title, command=command, version=metadata.version("hpenv"), facts={"Data": about}, sections=sections
    )
    write_text(out / "report.html", page)
    write_json(out / "summary.json", {"format": FORMAT} | {one.name: one.figures for one in sections})
    for section in sections:
        print(f"\n{section.title}")
        print_table(section.table.header, section.table.rows)
        print(*section.verdicts, sep="\n")
    print(f"Report: {out / 'report.html'}")


def _write_parts(out: Path, found: dict[str, tables.Table], drawn: dict[str, list[Plot]]) -> None:
    for name, table in found.items():
        write_text(out / "tables" / f"{name}.csv", table.as_csv())
        write_text(out / "tables" / f"{name}.tex", table.as_latex())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # a name in a script that the PDF's font lacks
        for name, plots in drawn.items():
            if plots:
                write_pdf(out / "plots" / f"{name}.pdf", plots)
