"""Lesson 2. The hard margin, solved twice: as the primal and as the dual."""

# %% Picture: the widest margin between two classes.
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import qpsvm

X = np.array([[2, 4], [4, 2], [4, 4.5], [5.5, 3.5], [1, 1], [-1, 1.5], [0.5, -1], [-1, -0.5]])
y = np.array([1, 1, 1, 1, -1, -1, -1, -1])
solution = qpsvm.HardMargin(X, y).solve()

_, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
qpsvm.plot_boundary(solution, ax=left).set_title("Primal: the widest margin")

# %% Maths. Replace each constraint by a fine, with a multiplier alpha_i >= 0:
#
#     L = 1/2 |w|^2 + sum_i alpha_i [1 - y_i (w.x_i + b)]
#
# At a feasible (w, b) no fine is positive, so the least L is a floor under the primal optimum.
# L is least where its derivatives in w and b are zero:
#
#     w = sum_i alpha_i y_i x_i          sum_i alpha_i y_i = 0
#
# Substituting these gives the floor in terms of alpha alone. The dual asks for the highest floor:
#
#     maximise sum_i alpha_i - 1/2 |sum_i alpha_i y_i x_i|^2

# %% Model, twice.
w, b = cp.Variable(2), cp.Variable()
margins = cp.multiply(y, X @ w + b) >= 1
primal = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [margins])

alpha = cp.Variable(len(y))
balance = y @ alpha == 0
pull = X.T @ cp.multiply(y, alpha)
dual = cp.Problem(cp.Maximize(cp.sum(alpha) - cp.sum_squares(pull) / 2), [alpha >= 0, balance])

print(f"primal optimum {primal.solve('CLARABEL'):.6f}, dual optimum {dual.solve('CLARABEL'):.6f}")

# Each problem's multipliers are the other's variables, so solving either solves both.
np.set_printoptions(precision=4, suppress=True)
print("w      from the primal", w.value, "and from the dual", pull.value)
print(f"b      from the primal {b.value:.4f} and from the dual {balance.dual_value:.4f}")
print("alpha  from the primal", margins.dual_value)
print("       from the dual  ", alpha.value)

# qpsvm declares both for you, as problem.primal() and problem.dual(), and certifies the answer.
print(solution.certificate)

# %% Picture. Scaled to add up to 1 in each class, the multipliers pick the nearest points of the
# two convex hulls. The distance between those is the width of the margin.
qpsvm.plot_hulls(solution, ax=right).set_title("Dual: the shortest bridge")
plt.show()

# %% Exercise. Replace the 1 in row 5's constraint, for the point (1, 1), by 1.01. Use its alpha to
# predict the new optimum before you solve. Then move that point to (4, 3.5), inside the other
# hull. What does CVXPY say of each problem? Read qpsvm.explain(qpsvm.HardMargin(X, y)) for why.
