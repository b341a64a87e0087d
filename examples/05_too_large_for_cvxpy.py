"""Lesson 5. A problem too large for a general solver, and why it is still easy."""

# %% Picture: 20,000 points on two noisy rings.
import matplotlib.pyplot as plt
import numpy as np

import qpsvm

n = 20_000
rng = np.random.default_rng(0)
y = rng.choice([-1, 1], n)
angle, radius = rng.uniform(0, 2 * np.pi, n), rng.normal(1.5 - 0.5 * y, 0.2)
X = radius[:, None] * np.column_stack([np.cos(angle), np.sin(angle)])

_, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
left.plot(*X[y > 0].T, ".", ms=1)
left.plot(*X[y < 0].T, ".", ms=1, alpha=0.5)
left.set(title=f"{n:,} points", aspect="equal")

# %% Maths. The dual holds a kernel value for every pair of points. A general solver stores all n^2
# of them, and an interior-point step factors that matrix in about n^3 / 3 operations.
#
# Yet at the optimum most multipliers are zero, and those points could be deleted. So optimise a
# few multipliers with the rest held fixed, use the KKT conditions to find which are still wrong,
# and repeat. This is decomposition. It computes kernel values only as it needs them.
print(f"K would take {8 * n**2 / 1e9:.1f} GB.")

# %% Model. The declaration is the same as ever. Only the solver changes.
problem = qpsvm.SoftMargin(X, y, C=1.0, kernel=qpsvm.RBF(gamma=1.0))
try:
    problem.dual()
except qpsvm.TooLargeError as error:
    print(error)

solution = problem.solve("smo")
print(solution)
print(f"SMO computed {solution.report.kernel_evaluations / n**2:.0%} as many values as K holds.")

# The support vectors alone are few enough for CVXPY, and they give the same optimum.
support = solution.support
small = qpsvm.SoftMargin(X[support], y[support], C=1.0, kernel=problem.kernel).solve("clarabel")
print(f"All rows: {solution.objective:.5f}. {len(support)} support vectors: {small.objective:.5f}.")

# %% Picture. The support vectors are the thin band where the rings meet.
qpsvm.plot_boundary(solution, ax=right).set_title(f"{len(support)} of them matter", loc="left")
plt.show()

# %% Exercise. Raise the noise from 0.2 to 0.4. How do the numbers of support vectors and of kernel
# values change? Which of them would you watch to predict the time that training takes?
