"""Draw the figure in the README: python examples/readme_figure.py docs/images/margin.png"""

import sys

import matplotlib.pyplot as plt

import qpsvm

problem = qpsvm.example("overlap").with_parameters(C=0.25)
solution = problem.solve("platt", trace=True)

figure, (left, right) = plt.subplots(
    1, 2, figsize=(10, 4.25), width_ratios=(1.25, 1), layout="constrained"
)
qpsvm.plot_boundary(solution, ax=left).set_title("A soft margin", loc="left", weight="bold")
qpsvm.plot_gap(solution, ax=right).set_title(
    "and the proof that it is optimal", loc="left", weight="bold"
)
figure.savefig(sys.argv[1] if len(sys.argv) > 1 else "margin.png", dpi=120)
