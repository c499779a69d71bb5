"""`clearprop evaluate`: a saved model's score on a table that has the answers."""

from clearprop.cli.reading import (
    ModelFile,
    Pass,
    Reading,
    TableFile,
    TargetOption,
    ThreadsOption,
    find_columns,
    limit_threads,
    open_input,
    read_model,
    with_reading,
)
from clearprop.cli.terminal import JsonFlag, counted, print_json, print_scores, printable


@with_reading
def evaluate(
    model_file: ModelFile,
    file: TableFile,
    *,
    target: TargetOption = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
    reading: Reading,
) -> None:
    """Score a model on a table that has the answers, beside a trivial baseline."""
    limit_threads(threads)

    from clearprop.problem.evaluation import evaluation

    model = read_model(model_file)
    table = Pass(open_input(file, reading, model))
    found = evaluation(model, table, find_columns(table.first, target or ()), threads, table.table)
    if as_json:
        unanswered = table.rows - found.rows
        print_json(found._asdict() | {"rows_without_target": unanswered})
    else:
        print(printable(table.describe()))
        print(f"\nScore on {counted(found.rows, 'row')}:")
        print_scores(found.scores, found.baseline, found.task)
