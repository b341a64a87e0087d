"""`qpsvm explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpsvm.cli import options as o
from qpsvm.cli.printing import check_output, data_facts, plain, print_facts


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
        from qpsvm.cli.declaring import problem_from

        data = choices.read(file)
        problem, prepare = problem_from(data, choices)
        print_facts(data_facts(file, data.summary()))
        names = list(prepare.get_feature_names_out()) if data.layout.has_header else None
        target_name = data.layout.target if names else None
        lesson = teach(problem, feature_names=names, target_name=target_name, title=title)
    print(f"Wrote {plain(lesson.save(output))}" if output else lesson)
