"""Lesson 6. Sequential minimal optimisation: a whole solver in twenty lines."""

# %% Picture: one step. Two multipliers move along a line, and stay inside their box.
import matplotlib.pyplot as plt
import numpy as np

import qpsvm

X = np.array([[1, 1.5], [2, 3], [3, 2], [1.5, 1], [0.5, 0.5], [2, 1.5], [0, 2], [0.5, -0.5]])
y = np.array([1, 1, 1, 1, -1, -1, -1, -1])
C = 1.0
problem = qpsvm.SoftMargin(X, y, C=C)

_, axes = plt.subplots(1, 3, figsize=(15, 5), layout="constrained")
qpsvm.plot_smo_step(problem, np.zeros(8), (0, 4), ax=axes[0]).set_title("The first step")

# %% Maths. One multiplier cannot move alone, because sum_i alpha_i y_i must stay zero. Two can,
# along a line, and on that line the dual is a parabola. With the errors E_i = w.x_i - y_i and the
# curvature eta = K_ii + K_jj - 2 K_ij, its peak is at
#
#     alpha_j + y_j (E_i - E_j) / eta
#
# Both multipliers must stay in [0, C], which confines alpha_j to an interval [L, H]: clip to it.
#
# Which pair? Each point that can still raise its y_i alpha_i needs b >= -E_i, and each that can
# lower it needs b <= -E_j. If one b suits them all, the KKT conditions hold and we are done.
# Otherwise take the two points that disagree most.

# %% Model.
K = X @ X.T
alpha = np.zeros(len(y))
for _ in range(1000):
    E = K @ (alpha * y) - y
    can_rise = np.where(y > 0, alpha < C - 1e-12, alpha > 1e-12)
    can_fall = np.where(y > 0, alpha > 1e-12, alpha < C - 1e-12)
    i, j = np.where(can_rise, E, np.inf).argmin(), np.where(can_fall, E, -np.inf).argmax()
    if E[j] - E[i] < 1e-6:
        break
    if y[i] == y[j]:
        L, H = max(0, alpha[i] + alpha[j] - C), min(C, alpha[i] + alpha[j])
    else:
        L, H = max(0, alpha[j] - alpha[i]), min(C, C + alpha[j] - alpha[i])
    peak = alpha[j] + y[j] * (E[i] - E[j]) / (K[i, i] + K[j, j] - 2 * K[i, j])
    change = np.clip(peak, L, H) - alpha[j]
    alpha[j] += change
    alpha[i] -= y[i] * y[j] * change
    dual = alpha.sum() - (alpha * y) @ K @ (alpha * y) / 2
    print(f"rows {i + 1} and {j + 1}: peak {peak:6.3f}, L {L:.3f}, H {H:.3f}, dual {dual:.5f}")

# Do not take the loop's word for it: the certificate recomputes everything from the data.
mine = problem.solution_at(alpha * y)
print(mine.certificate)

# %% Picture. Platt's own rule picks other pairs, and climbs to the same optimum.
qpsvm.plot_gap(problem.solve("platt", trace=True), ax=axes[1]).set_title("The gap closes")
qpsvm.plot_boundary(mine, ax=axes[2]).set_title("The answer")
plt.show()

# %% Exercise. Pick i and j at random instead, and count the steps. Then add a copy of a point with
# the opposite label. Which line fails, and where on [L, H] is the best point when eta is zero?
