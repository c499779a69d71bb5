"""What `clearprop fit` tells: as facts for JSON, and as text made from the same facts."""

from collections import Counter
from typing import Any

from clearprop.cli.reading import describe_input
from clearprop.cli.terminal import counted, print_grid, print_scores, printable
from clearprop.io.names import listed
from clearprop.tabular.fit import FitResult
from clearprop.tabular.options import Roles
from clearprop.tabular.parsing import ParsedTable

_LISTED_COLUMNS, _LISTED_LABELS = 100, 10


def table_facts(parsed: ParsedTable, roles: Roles) -> dict[str, Any]:
    how, target = parsed.table.header.options, parsed.parser.target.target
    facts = {n: getattr(how, n) for n in ("format", "encoding", "separator", "header", "sheet")}
    return facts | {
        "rows": parsed.rows,
        "streamed": parsed.table.streamed,
        "columns": _column_facts(parsed, roles),
        "task": target.task,
        "targets": target.names,
        "labels": target.labels,
    }


def _column_facts(parsed: ParsedTable, roles: Roles) -> list[dict[str, Any]]:
    given = {roles.group: "group", roles.weight: "weight"}
    given |= dict.fromkeys(roles.target.columns, "target")
    facts: dict[str, dict[str, Any]] = {
        name: {"name": name, "role": given.get(name, "dropped")}
        for name in parsed.table.header.frame.columns
    }
    for column, values in zip(parsed.parser.columns, parsed.sample.values, strict=True):
        spelling = {
            "categories": values.drop_nulls().n_unique() if column.kind == "category" else None,
            "unit": column.unit or None,
            "decimal": column.decimal if column.kind == "number" else None,
            "day_first": column.day_first if column.kind == "date" else None,
        }
        facts[column.name] |= {"role": "input", "kind": column.kind, "missing": values.null_count()}
        facts[column.name] |= {name: fact for name, fact in spelling.items() if fact is not None}
    return list(facts.values())


def result_facts(result: FitResult, rows: int) -> dict[str, Any]:
    about = result.model.about
    facts = {n: about.get(n) for n in ("left_out", "tuning", "rows_held_out", "scores", "baseline")}
    return facts | {
        "networks": len(result.model.networks),
        "distillation": about.get("distillation"),
        "rows_without_target": rows - result.usable_rows,
        "rows_scored": len(result.held_out),
        "rows_before_scoring": result.scored.about["rows"],
        "rows_learnt": about["rows"],
        "learnt_from_all_rows": about["rows"] == result.usable_rows,
    }


def print_plan(parsed: ParsedTable, columns: list[dict[str, Any]]) -> None:
    print(printable(describe_input(parsed.table, parsed.rows)), end="\n\n")
    rows = [[each["name"], each.get("kind", each["role"]), _remarks(each)] for each in columns]
    print_grid(["column", "read as", ""], rows[:_LISTED_COLUMNS])
    if rest := Counter(kind for _, kind, _ in rows[_LISTED_COLUMNS:]):
        more = ", ".join(f"{count:,} {kind}" for kind, count in rest.items())
        print(f"  and {more}; --json lists them all")
    if parsed.rate < 1:
        print(f"  Values and gaps are counted in a sample of {len(parsed.sample):,} rows.")
    target, reason = parsed.parser.target.target, parsed.parser.target.reason
    line = f"Task: {target.task} of {listed(target.names)}, {reason}."
    if target.labels:
        line += f" Labels: {listed(target.labels, _LISTED_LABELS)}."
    print(f"\n{printable(line)}", flush=True)


def _remarks(column: dict[str, Any]) -> str:
    remarks = [
        "categories" in column and counted(column["categories"], "value"),
        "unit" in column and f"in {column['unit']}",
        column.get("decimal") == "," and "decimal comma",
        "day_first" in column and f"{'day' if column['day_first'] else 'month'} first",
        column.get("missing") and f"{column['missing']:,} missing",
    ]
    return ", ".join(remark for remark in remarks if remark)


def _print_tuning(tuning: dict[str, Any]) -> None:
    def shown(name: str, value: Any) -> str:
        if name == "share":
            return f"{value:.0%}" if value else ""
        if name == "recipe":
            return "yes" if value else ""
        if name == "layers":
            return ",".join(map(str, value))
        return f"{value:.4g}" if isinstance(value, float) else str(value)

    tried = sorted(tuning["candidates"], key=lambda each: each["loss"])
    print(f"\nTuning tried {counted(len(tried), 'setting')}, by their loss on out-of-fold rows:")
    print_grid(list(tried[0]), [[shown(*item) for item in each.items()] for each in tried])
    tuned, usual = tuning["loss"], tuning["recipe_loss"]
    if tuned < usual:
        print(
            f"Those with a share are kept. Their loss is {tuned:.4g}; the recipe's is {usual:.4g}."
        )
    else:
        print(f"Nothing was clearly better, so the recipe's are kept. Their loss is {usual:.4g}.")


def print_result(facts: dict[str, Any], roles: Roles) -> None:
    for name, reason in list(facts["left_out"].items())[:_LISTED_COLUMNS]:
        print(printable(f"Left out: {name!r} {reason}."))
    if facts["tuning"]:
        _print_tuning(facts["tuning"])
    if facts["scores"]:
        which = "the latest " if roles.time else ""
        if facts["rows_scored"] < facts["rows_held_out"]:
            which = f"{facts['rows_scored']:,} drawn from {which or 'the '}"
        apart = f", whose {roles.group!r} it never met" if roles.group else ""
        held, learnt = counted(facts["rows_held_out"], "held-out row"), facts["rows_before_scoring"]
        print(f"\nScore of a model of {learnt:,} rows on {which}{held}{printable(apart)}:")
        print_scores(facts["scores"], facts["baseline"], facts["task"])
    else:
        print("\nNo rows were held out, so there is no score.")
    rows = counted(facts["rows_learnt"], "row")
    source = f"all {rows}" if facts["learnt_from_all_rows"] else f"the {rows} of the training part"
    print()
    print(printable(f"Saved {facts['model']}, learnt from {source}, in {facts['seconds']:.1f} s."))
    if facts["report"]:
        print(printable(f"Wrote {facts['report']}."))
