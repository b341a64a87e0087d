"""`qpsvm explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpsvm.cli import options as o
from qpsvm.cli.output import check_output, data_facts, print_facts
from qpsvm.display import plain


@o.with_choices()
def explain(
    choices: o.Choices,
    file: Annotated[Path | None, Argument(help="By default a built-in example.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write a web page, with figures, not text.")
    ] = None,
    example: Annotated[
        str | None, Option(metavar="NAME", help="The example; by default three-points.")
    ] = None,
    examples: Annotated[bool, Option("--list", help="List the examples.")] = False,
    title: Annotated[str | None, Option(help="The lesson's heading.")] = None,
) -> None:
    """Derive the dual from the primal on your own numbers.

    \b
    Examples:
      qpsvm explain
      qpsvm explain --example xor -o lesson.html
      qpsvm explain points.csv -C 10 -o lesson.html
    """
    from qpsvm.teaching import examples as built_in
    from qpsvm.teaching.lesson import explain as teach

    if examples:
        if file or output or example or title is not None or choices != o.Choices():
            raise ValueError("--list only names the examples. Give it alone.")
        print(*(f"{name:<14}{each.summary}" for name, each in built_in.EXAMPLES.items()), sep="\n")
        return
    if output:
        check_output(output, file)
    if file is None:
        if choices != o.Choices():
            raise ValueError(
                "An example has its own data and settings. Give a FILE to use options."
            )
        lesson = teach(built_in.example(example or "three-points"), title=title)
    elif example:
        raise ValueError("Give either a FILE or --example, not both.")
    else:
        from qpsvm.cli.datasets import read_problem

        choices = choices.with_defaults(o.KernelName.LINEAR, scale=False)
        problem, prepare, summary = read_problem(file, choices)
        print_facts(data_facts(file, summary))
        named = prepare.layout_ is not None and prepare.layout_.has_header
        names = list(prepare.get_feature_names_out()) if named else None
        target_name = summary["target"] if named else None
        lesson = teach(problem, feature_names=names, target_name=target_name, title=title)
    print(f"Wrote {plain(lesson.save(output))}" if output else lesson)
