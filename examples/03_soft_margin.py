"""Lesson 3. When the classes overlap: slack, the hinge loss and the price C."""

# %% Picture: no line separates these classes, because their convex hulls meet.
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import qpsvm

problem = qpsvm.example("overlap")
X, y, C = problem.X, problem.y, problem.C

_, axes = plt.subplots(2, 2, figsize=(11, 9), layout="constrained")
qpsvm.plot_hulls(qpsvm.HardMargin(X, y), ax=axes[0, 0]).set_title("No hard margin exists")

# %% Maths. Let each point fall short of its margin by a slack xi_i, at a price of C a unit:
#
#     minimise 1/2 |w|^2 + C sum_i xi_i   subject to   y_i f(x_i) >= 1 - xi_i,   xi_i >= 0
#
# No point buys more slack than it needs, so xi_i = max(0, 1 - y_i f(x_i)): the hinge loss. That
# turns the problem into a loss plus a penalty, with no constraints. In the dual, the only change
# from the hard margin is a cap, alpha_i <= C: no constraint is worth more than the price of slack.
qpsvm.plot_losses(ax=axes[0, 1]).set_title("The hinge is zero beyond the margin")

# %% Model, three ways.
w, b, xi = cp.Variable(2), cp.Variable(), cp.Variable(len(y))
margins, penalty = cp.multiply(y, X @ w + b), cp.sum_squares(w) / 2
with_slack = cp.Problem(cp.Minimize(penalty + C * cp.sum(xi)), [margins >= 1 - xi, xi >= 0])
with_hinge = cp.Problem(cp.Minimize(penalty + C * cp.sum(cp.pos(1 - margins))))
dual = problem.dual()
for name, model in (("slack", with_slack), ("hinge loss", with_hinge), ("dual", dual)):
    print(f"{name:10}  {model.solve('CLARABEL'):.6f}")

# %% Picture. The largest rings have alpha = C. As C grows, the margin narrows and points leave it.
qpsvm.plot_boundary(problem.solve(), ax=axes[1, 0]).set_title(f"The soft margin at C = {C:g}")
path = qpsvm.regularisation_path(problem, np.geomspace(0.003, 30, 60))
qpsvm.plot_path(path, relative=True, ax=axes[1, 1]).set_title("Points leave the cap as C grows")
plt.show()

# %% Exercise. Take a misclassified point and move it ten times as far from the boundary. Does the
# boundary follow? Try again with loss="squared_hinge", and explain the difference with the cap.
