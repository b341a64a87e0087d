"""Lesson 4. XOR, which no line separates, and the kernel trick, which does."""

# %% Picture: the two classes' hulls cross at the origin.
import cvxpy as cp
import matplotlib.pyplot as plt
import numpy as np

import qpsvm

X = np.array([[-1, -1], [-1, 1], [1, -1], [1, 1]])
y = np.array([-1, 1, 1, -1])

_, (left, right) = plt.subplots(1, 2, figsize=(11, 5), layout="constrained")
qpsvm.plot_hulls(qpsvm.HardMargin(X, y), ax=left).set_title("No line can do it")

# %% Maths. Give each point x = (p, q) more features, and look for a hyperplane among those:
#
#     phi(x) = (1, sqrt2 p, sqrt2 q, p^2, sqrt2 p q, q^2)
#
# The dual sees the points only through dot products, and the square roots were chosen so that
#
#     phi(x).phi(z) = (1 + x.z)^2 = K(x, z)
#
# So K is all that is needed, to train and to predict: f(x) = sum_i alpha_i y_i K(x_i, x) + b.
p, q = X.T
root2 = np.sqrt(2)
features = np.column_stack([np.ones(4), root2 * p, root2 * q, p**2, root2 * p * q, q**2])
K = (1 + X @ X.T) ** 2
print("The features' dot products are K:", np.allclose(features @ features.T, K))

# %% Model: the long way with six features, and the short way with K alone.
explicit = qpsvm.HardMargin(features, y).solve()
print("w among the features:", explicit.w.round(4) + 0, "so f(p, q) = -p q")

alpha = cp.Variable(4)
objective = cp.sum(alpha) - cp.quad_form(cp.multiply(y, alpha), K) / 2
cp.Problem(cp.Maximize(objective), [alpha >= 0, y @ alpha == 0]).solve("CLARABEL")
print("alpha from the features:", explicit.alpha.round(4), "and from K:", alpha.value.round(4))

# %% Picture. A flat boundary among the features is a bent one in the plane.
solution = qpsvm.HardMargin(X, y, kernel=qpsvm.Polynomial(degree=2)).solve()
qpsvm.plot_boundary(solution, ax=right).set_title("A quadratic kernel can")
plt.show()

# %% Exercise. By symmetry the four multipliers are equal. Call them a, write the dual as a function
# of a, and maximise it by hand. Repeat for qpsvm.RBF(gamma=1), whose features you cannot list.
