"""`clearprop evaluate`: a saved model's score on a table that has the answers."""

from clearprop.cli.reading import (
    ModelFile,
    Reading,
    TableFile,
    TargetOption,
    ThreadsOption,
    WeightOption,
    describe_input,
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
    weight: WeightOption = None,
    threads: ThreadsOption = None,
    as_json: JsonFlag = False,
    reading: Reading,
) -> None:
    """Score a model on a table that has the answers, beside a trivial baseline."""
    limit_threads(threads)

    from clearprop.tabular.evaluation import evaluate_table

    model = read_model(model_file)
    table = open_input(file, reading, model, scoring=True)
    found = evaluate_table(model, table, find_columns(table.header, target or ()), weight, threads)
    if as_json:
        print_json(found._asdict())
    else:
        print(printable(describe_input(table, found.rows + found.rows_without_target)))
        print(f"\nScore on {counted(found.rows, 'row')}:")
        print_scores(found.scores, found.baseline, found.task)
