"""`qpsvm predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpsvm.cli import options as o
from qpsvm.cli.output import check_output, note, print_json, score_text
from qpsvm.display import plain


def predict(
    model: Annotated[Path, Argument(help="A model file from qpsvm or LIBSVM.")],
    file: Annotated[Path, Argument(help="The rows to predict, with or without the target.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write CSV to this file instead.")
    ] = None,
    decision_values: Annotated[bool, Option("--decision-values", help="Add f(x).")] = False,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add them, and predict the likeliest class.")
    ] = False,
    json: o.Json = False,
    range_file: Annotated[
        Path | None,
        Option("--range", help="A LIBSVM model's range file; by default MODEL.range, if there."),
    ] = None,
    no_range: Annotated[
        bool, Option("--no-range", help="Ignore MODEL.range: FILE is already scaled.")
    ] = False,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="The target, if the model does not name it.")
    ] = None,
    first_index: Annotated[
        int | None, Option(min=0, max=1, help="The first feature's index in LIBSVM text.")
    ] = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
) -> None:
    """Print a prediction for each row of a data file.

    If the file has the target, the score goes to standard error.

    \b
    Examples:
      qpsvm predict model.npz new.csv
      qpsvm predict model.npz test.xlsx --decision-values -o answers.csv
      qpsvm predict heart.model heart.t --range heart.range
    """
    from qpsvm.cli.predictions import predictions, read_for, write_csv
    from qpsvm.io.models import load, range_path
    from qpsvm.io.ranges import RangeScaler

    if output:
        check_output(output, model, file, range_file, range_path(model))
        if output.suffix.lower() in (".xlsx", ".xls", ".ods"):
            raise ValueError("-o writes CSV, which spreadsheets open. End the name in .csv.")
    if range_file and no_range:
        raise ValueError("Give either --range or --no-range, not both.")
    loaded = load(model, range_file=False if no_range else range_file)
    options = {"header": header, "sheet": sheet, "encoding": encoding, "first_index": first_index}
    pipeline, data = read_for(loaded, file, target, options)
    if skipped := [each for each in data.notes if each.endswith("skipped")]:
        note(f"Note: {', '.join(skipped)}.")
    if isinstance(pipeline[0], RangeScaler) and not range_file and range_path(model).exists():
        note(f"Scaling by {range_path(model)}; --no-range turns that off.")
    columns, score = predictions(pipeline, data, decision_values, probabilities)
    if output:
        write_csv(columns, output)
    if json:
        results = {"saved": str(output)} if output else {"columns": columns}
        print_json({"rows": data.n_rows, "score": score, **results})
    elif not output:
        texts = ([plain(cell) for cell in column] for column in columns.values())
        print("\n".join(map("\t".join, zip(*texts, strict=True))), flush=True)
    if score and not json:
        note(f"Score: {score_text(score)}")
