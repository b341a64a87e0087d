"""`qpsvm explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from qpsvm.cli import options as o
from qpsvm.cli.printing import check_output, data_facts, plain, print_facts


def explain(
    file: Annotated[Path | None, Argument(help="By default a built-in example.")] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Write a web page, with figures, not text.")
    ] = None,
    example: Annotated[
        str | None, Option(metavar="NAME", help="The example; by default three-points.")
    ] = None,
    examples: Annotated[bool, Option("--list", help="List the examples.")] = False,
    title: Annotated[str | None, Option(help="The lesson's heading.")] = None,
    variant: o.VariantChoice = None,
    kernel: o.Kernel = o.KernelName.LINEAR,
    c: o.Price = None,
    hard_margin: o.Hard = False,
    loss: o.LossChoice = None,
    nu: o.Nu = None,
    epsilon: o.Epsilon = None,
    gamma: o.Gamma = None,
    degree: o.Degree = None,
    coef0: o.Coef0 = None,
    scale: o.Scale = False,
    classes: o.Classes = None,
    target: o.Target = None,
    task: o.TaskChoice = None,
    text: o.Text = None,
    drop: o.Drop = None,
    keep: o.Keep = None,
    header: o.Header = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
) -> None:
    """Derive the dual from the primal on your own numbers.

    \b
    Examples:
      qpsvm explain
      qpsvm explain --example xor -o lesson.html
      qpsvm explain points.csv -C 10 -o lesson.html
    """
    choices = o.Choices.among(locals())
    from qpsvm.teaching import examples as built_in
    from qpsvm.teaching.lesson import explain as teach

    if examples:
        print(*(f"{name:<14}{each.summary}" for name, each in built_in.EXAMPLES.items()), sep="\n")
        return
    if output:
        check_output(output, file)
    if file is None:
        if any(v is not None and v is not False and v != "linear" for v in vars(choices).values()):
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
