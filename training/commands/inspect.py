"""`counterflow inspect`: what `train` would read."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.table import Table

from counterflow.render.terminal import console, printable
from counterflow.support.options import JsonOption
from training.commands.printing import print_warnings, say
from training.commands.source_options import SourceArgument, with_source_options

if TYPE_CHECKING:
    from training.sources import SourceOptions

_COLUMNS_SHOWN = 60


@with_source_options
def inspect(
    source: SourceArgument,
    options: "SourceOptions",
    as_json: JsonOption = False,
    write_profile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draft a profile for `train --profile`, as TOML.")
    ] = None,
) -> None:
    """Show how a source is understood, without training on it."""
    from counterflow.graphs.protected import find_protected
    from counterflow.graphs.rule_mining import find_rules
    from counterflow.profile import NO_PROFILE
    from training.guidance import draft
    from training.guidance.remarks import remarks
    from training.sources import load_source
    from training.sources.summary import summarise

    loaded = load_source(source, options)
    summary, rules = summarise(loaded), find_rules(loaded.graph)
    summary["rules"] = [rule.model_dump(exclude_none=True) for rule in rules]
    summary["protected"] = find_protected(loaded.graph, NO_PROFILE)
    summary["warnings"] = [*summary["warnings"], *remarks(loaded.graph)]
    if write_profile is not None:
        draft.write_profile(write_profile, loaded.graph, rules)
        say(f"Wrote {write_profile}.", stderr=True)
    if as_json:
        print(json.dumps(summary, indent=2))
        return
    tables = [_overview(summary), _table(summary["classes"], "Class", "Nodes")]
    if summary["columns"]:
        tables.append(_table(summary["columns"], "Column", "Read as", limit=_COLUMNS_SHOWN))
    if summary["protected"]:
        tables.append(_table(summary["protected"], "Protected from advice", "As", limit=_COLUMNS_SHOWN))
    if rules:
        numbered = {str(place): str(rule) for place, rule in enumerate(rules, 1)}
        tables.append(_table(numbered, "Rule", "That every node keeps", limit=_COLUMNS_SHOWN))
    for table in tables:
        console().print(table, "")
    print_warnings(summary["warnings"])


def _overview(summary: dict[str, Any]) -> Table:
    homophily = "no link joins two labelled nodes"
    if summary["homophily"] is not None:
        homophily = (
            f"{summary['homophily']:.0%} of links join nodes of one class "
            f"({summary['homophily_by_chance']:.0%} by chance)"
        )
    facts = {
        "Files": ", ".join(summary["files"]),
        "Nodes": "{nodes:,} ({unlabelled:,} unlabelled, {isolated:,} isolated)".format_map(summary),
        "Links": summary["edges"],
        "Features": f"{summary['features']:,} ({_counts(summary['feature_kinds'])})",
        "Words": summary["words"] or "",
        "Homophily": homophily,
        "Split": _counts(summary["split"]) if summary["split"] else "drawn when training",
    }
    name = summary["source"] + (" (synthetic data)" if summary["synthetic"] else "")
    return _table({fact: value for fact, value in facts.items() if value != ""}, "Source", name)


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def _table(rows: dict[str, Any], *header: str, limit: int | None = None) -> Table:
    table = Table(box=None, pad_edge=False)
    for title in header:
        table.add_column(printable(title), overflow="fold")
    for name, value in list(rows.items())[:limit]:
        table.add_row(printable(name), f"{value:,}" if isinstance(value, int) else printable(value))
    if hidden := len(rows) - table.row_count:
        table.add_row(f"{hidden:,} more", "listed by --json")
    return table
