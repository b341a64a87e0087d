"""Lesson 1. Many lines separate two classes. Which is best?"""

# %% Picture: three lines, each of which gets every point right.
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import qpsvm

X = np.array([[3, 3], [4, 3], [3.5, 4.5], [5, 4], [1, 1], [0, 1.5], [1.5, -0.5], [-0.5, 0.5]])
y = np.array([1, 1, 1, 1, -1, -1, -1, -1])
guesses = {"-": ([1, 0], -2.0), "--": ([0, 1], -2.4), ":": ([2, 1], -7.5)}

_, (before, after) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
before.plot(*X[y > 0].T, "o")
before.plot(*X[y < 0].T, "s", mfc="white")
for dashes, (normal, offset) in guesses.items():
    nearest = -offset * np.array(normal) / np.dot(normal, normal)  # The line's point nearest 0.
    before.axline(nearest, nearest + np.array([-normal[1], normal[0]]), c="black", ls=dashes)
before.set(title="Three lines that separate", xlim=(-1.5, 6), ylim=(-1.2, 5.2), aspect="equal")

# %% Maths. The point x lies |w.x + b| / |w| from the line w.x + b = 0. A line's margin is the
# distance to the nearest point, counted as negative if that point is on the wrong side:
#
#     margin(w, b) = min_i  y_i (w.x_i + b) / |w|
#
# Multiplying w and b by the same number moves nothing. So scale them until the nearest point has
# y (w.x + b) = 1. The margin is then 1 / |w|, and the best line has the shortest w:
#
#     minimise 1/2 |w|^2   subject to   y_i (w.x_i + b) >= 1


def margin(w, b):
    return np.min(y * (X @ w + b)) / np.linalg.norm(w)


for normal, offset in guesses.values():
    print(f"w = {normal}, b = {offset}: the nearest point is {margin(normal, offset):.3f} away")

# %% Model. CVXPY takes the maths as it stands.
w, b = cp.Variable(2), cp.Variable()
cp.Problem(cp.Minimize(cp.sum_squares(w) / 2), [cp.multiply(y, X @ w + b) >= 1]).solve("CLARABEL")
best = margin(w.value, b.value)
print(f"w = {w.value.round(3)}, b = {b.value:.3f}: the nearest point is {best:.3f} away")

# %% Picture. qpsvm states the same problem in one line. Its margin counts both sides, 2 / |w|.
solution = qpsvm.HardMargin(X, y).solve()
print(solution)
qpsvm.plot_boundary(solution, ax=after).set_title("The one with the widest margin")
plt.show()

# %% Exercise. Move the point (5, 4) to (9, 9), and then (3, 3) to (2.5, 2.5). Predict each time
# whether the line will move. What do the ringed points have that the others lack?
