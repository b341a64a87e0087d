"""An interactive notebook. Open it with: marimo edit examples/playground.py"""

import marimo

app = marimo.App(width="medium", app_title="SVM playground")


@app.cell(hide_code=True)
def _():
    import marimo as mo
    import numpy as np
    from matplotlib.figure import Figure

    import qpsvm

    def panels(*drawings):
        """Plots side by side, or one above the other on a narrow screen."""
        figures = [Figure(figsize=(5.2, 4.8), layout="constrained") for _ in drawings]
        for figure, draw in zip(figures, drawings, strict=True):
            draw(figure.subplots())
        return mo.hstack(figures, wrap=True, justify="center")

    mo.md("""
    # SVM playground

    Change the points, the price of slack or the kernel, and watch which points end up holding
    the boundary. Each line below is a point: two coordinates, then its class, `+1` or `-1`.
    """)
    return mo, np, panels, qpsvm


@app.cell(hide_code=True)
def _(mo):
    points = mo.ui.text_area(
        "1 1.5 +1\n2 3 +1\n3 2 +1\n3.5 3.5 +1\n0.5 0.5 -1\n2.2 1.6 -1\n0 1.8 -1\n1.5 -0.5 -1",
        rows=8,
    )
    price = mo.ui.slider(
        steps=[0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100], value=1, label="C", show_value=True
    )
    kind = mo.ui.radio(["linear", "quadratic", "RBF"], value="linear", label="kernel", inline=True)
    gamma = mo.ui.slider(
        steps=[0.1, 0.2, 0.5, 1, 2, 5], value=0.5, label="gamma (RBF)", show_value=True
    )
    mo.hstack([points, mo.vstack([price, kind, gamma])], wrap=True, justify="start", gap=2)
    return gamma, kind, points, price


@app.cell(hide_code=True)
def _(gamma, kind, mo, np, points, price, qpsvm):
    _kernels = {
        "linear": qpsvm.Linear(),
        "quadratic": qpsvm.Polynomial(degree=2),
        "RBF": qpsvm.RBF(gamma=gamma.value),
    }
    try:
        _rows = [line.replace(",", " ").split() for line in points.value.splitlines()]
        _rows = [row for row in _rows if row]
        if not _rows or any(len(row) != 3 for row in _rows):
            raise ValueError("Each line needs three numbers: two coordinates and a class.")
        _table = np.array(_rows, dtype=float)
        problem = qpsvm.SoftMargin(
            _table[:, :2], _table[:, 2], C=price.value, kernel=_kernels[kind.value]
        )
    except ValueError as error:
        mo.stop(True, mo.callout(mo.plain_text(str(error)), kind="warn"))
    solution = problem.solve()
    return problem, solution


@app.cell(hide_code=True)
def _(mo, panels, qpsvm, solution):
    _summary = mo.md(
        f"**{len(solution.support)} of {len(solution.alpha)}** points are support vectors. The "
        f"margin is **{solution.margin:.3g}** wide. The optimum is **{solution.objective:.4f}**."
    )
    _plot = panels(lambda ax: qpsvm.plot_boundary(solution, ax=ax))
    mo.vstack([_plot, _summary], align="center")
    return


@app.cell(hide_code=True)
def _(mo, problem):
    run = problem.solve("platt", tol=1e-3, max_iter=500, trace=True, polish=False)
    step = mo.ui.slider(1, max(2, len(run.trace)), label="SMO step", show_value=True)
    _text = mo.md("""
    ## Step through SMO

    SMO starts with every multiplier at zero and improves two at a time. The pair slides along a
    line to the best point that its box allows. Up to 500 steps are kept.
    """)
    mo.vstack([_text, step])
    return run, step


@app.cell(hide_code=True)
def _(mo, np, panels, problem, qpsvm, run, step):
    _k = min(step.value, len(run.trace)) - 1
    _before = np.abs(run.trace[_k - 1].beta) if _k else np.zeros(len(problem.y))
    _now = problem.solution_at(run.trace[_k].beta)
    _plots = panels(
        lambda ax: qpsvm.plot_smo_step(problem, _before, run.trace[_k].working_set, ax=ax),
        lambda ax: qpsvm.plot_boundary(_now, ax=ax),
    )
    _bounds = mo.md(
        f"After step {_k + 1} of {len(run.trace)}, the optimum lies between the dual, "
        f"**{_now.certificate.dual:.4f}**, and the primal, **{_now.certificate.primal:.4f}**."
    )
    mo.vstack([_bounds, _plots])
    return


@app.cell(hide_code=True)
def _(mo):
    wanted = mo.ui.switch(label="Show the whole derivation for these points")
    mo.vstack([mo.md("## Why it works"), wanted])
    return (wanted,)


@app.cell(hide_code=True)
def _(mo, qpsvm, solution, wanted):
    mo.stop(not wanted.value)
    mo.iframe(qpsvm.explain(solution).html(), height="700px")
    return


if __name__ == "__main__":
    app.run()
