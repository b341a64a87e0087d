"""Formulations from the literature. Each is `text(new, first)`, in a first and a second spelling.

Both spellings have the same minimiser. `new()` makes a function, of qpsvm's or a plain one.
"""

import cvxpy as cp
import numpy as np
from cvxpy import multiply, pos
from modelling_support import U, X, better, classes, n, t, weights, worse, y, z
from scipy import sparse

CATALOGUE = {}
ONE_HOT = np.eye(3)[classes]


def listed(kernels=("linear", "rbf"), route="native", free=0, unique=True):
    """`free` is the most free variables that presolve may leave; `unique` is about multipliers."""

    def add(text):
        CATALOGUE[text.__name__] = text, kernels, route, max(free, 1), unique
        return text

    return add


def margin(f):
    return multiply(y, f(X))


def hinges(f):
    return cp.sum(pos(1 - margin(f)))


def slack(shape=n, name="xi", **attributes):
    return cp.Variable(shape, name=name, **attributes)


@listed(["rbf"])
def hard_margin(new, first):
    f = new()
    if first:
        return f.squared_norm / 2, [margin(f) >= 1]
    return cp.Maximize(-(f.norm**2)), [f(X[y > 0]) >= 1, f(X[y < 0]) <= -1]


@listed()
def soft_margin(new, first):
    f, xi = new(), slack()
    if first:
        return f.squared_norm / 2 + 2 * cp.sum(xi), [margin(f) >= 1 - xi, xi >= 0]
    return cp.power(f.norm, 2) / (4 * n) + cp.mean(cp.maximum(0, 1 - margin(f))) + 3, []


@listed(unique=False)
def weighted_rows(new, first):
    f, xi, C = new(), slack(name=None, nonneg=True), cp.Parameter(nonneg=True, value=1.5)
    if first:
        return f.squared_norm / 2 + C * (weights @ pos(1 - margin(f))), []
    values = f(sparse.csr_array(X))
    gain = -cp.sum(multiply(weights, xi)) - f.squared_norm / 3
    return cp.Maximize(gain), [multiply(y, values) + xi >= 1]


@listed()
def squared_hinge(new, first):
    f, xi = new(), slack()
    if first:
        return f.squared_norm / 2 + cp.sum_squares(xi), [margin(f) >= 1 - xi]
    return (f.norm / 2) ** 2 + cp.norm(cp.neg(margin(f) - 1)) ** 2 / 2, []


@listed()
def huberised_hinge(new, first):
    f, xi = new(), slack()
    loss = cp.huber(pos(1 - margin(f)), 0.5)
    if first:
        return f.squared_norm + cp.sum(loss), []
    return cp.sum_squares(f.norm) + cp.sum(xi), [loss <= xi]


@listed()
def least_squares(new, first):
    f, e = new(), slack()
    if first:
        return cp.Maximize(-f.squared_norm - 2 * cp.sum_squares(e)), [f(X) + e == t]
    return f.squared_norm / 2 + cp.sum(e), [cp.square(t - f(X)) <= e]


@listed(["linear"])
def proximal(new, first):
    f = new()
    r, total = 1 - margin(f), slack((), nonneg=True)
    if first:
        return cp.sum_squares(cp.hstack([f.w, f.b])) + cp.quad_form(r, np.eye(n)), []
    return cp.norm(f.w) ** 2 + f.b**2 + total, [cp.sum_squares(r) <= total]


@listed(["linear"], unique=False)
def mahalanobis_penalty(new, first):
    f, P = new(), np.cov(X.T)
    loss, bound = hinges(f), slack(())
    if first:
        return cp.quad_form(f.w, P) + loss, []
    rest = np.linalg.cholesky(P - 0.1 * np.eye(4)).T @ f.w
    return bound / 10 + cp.sum_squares(rest) + loss, [f.squared_norm <= bound]


@listed(free=2)
def nu_classifier(new, first):
    f, xi, rho = new(), slack(), slack((), "rho", nonneg=not first)
    if first:
        return f.squared_norm / 2 - 0.71 * rho + cp.mean(pos(rho - margin(f))), []
    return f.squared_norm / 2 - 0.71 * rho + cp.sum(xi) / n, [margin(f) >= rho - xi, xi >= 0]


@listed(["rbf"])
def one_class(new, first):
    f, xi, rho = new(intercept=False), slack(), slack((), "rho")
    if first:
        return f.squared_norm / 2 + cp.sum(xi) / 20.5 - rho, [f(X) >= rho - xi, xi >= 0]
    return cp.Maximize(rho + cp.sum(cp.minimum(f(X) - rho, 0)) / 20.5 - f.squared_norm / 2), []


@listed()
def epsilon_regression(new, first):
    f, up, down = new(), slack(nonneg=True), slack(name="down", bounds=[0, None])
    if first:
        return f.squared_norm / 2 + cp.sum(pos(cp.abs(t - f(X)) - 0.2)), []
    return f.squared_norm / 2 + cp.sum(up + down), [t - f(X) <= 0.2 + up, f(X) - t <= 0.2 + down]


@listed(free=n + 2)
def nu_regression(new, first):
    f, up, down, eps = new(), slack(), slack(name="down"), slack((), "eps", nonneg=True)
    price, r = f.squared_norm / 2 + 0.41 * n * eps, t - f(X)
    if first:
        return price + cp.sum(pos(cp.abs(r) - eps)), []
    return price + cp.sum(up) + cp.sum(down), [r <= eps + up, -r <= eps + down, up >= 0, down >= 0]


@listed(free=2)
def quantile(new, first):
    f = new()
    r = t - f(X)
    loss = cp.maximum(0.77 * r, -0.23 * r) if first else cp.abs(r) / 2 + 0.27 * r
    return f.squared_norm / 2 + cp.sum(loss), []


@listed()
def expectile(new, first):
    f = new()
    r = t - f(X)
    if first:
        return f.squared_norm + 0.8 * cp.sum_squares(pos(r)) + 0.2 * cp.sum_squares(cp.neg(r)), []
    return f.squared_norm + cp.sum(0.2 * r**2 + 0.6 * cp.square(pos(r))), []


@listed()
def huber_regression(new, first):
    f, outlier, xi = new(), slack(name="outlier"), slack(nonneg=True)
    if first:
        return f.squared_norm + cp.sum(cp.huber(t - f(X), 0.3)), []
    return f.squared_norm + cp.sum(xi + outlier), [cp.huber(f(X) - t, 0.3) <= xi, outlier == 0]


@listed()
def berhu(new, first):
    f = new()
    r = t - f(X)
    if first:
        return f.squared_norm + cp.norm1(r) + cp.sum_squares(pos(cp.abs(r) - 0.5)), []
    beyond = cp.maximum(r - 0.5, -r - 0.5, 0)
    return f.squared_norm + cp.sum(cp.maximum(r, -r) + beyond**2), []


@listed()
def insensitive_square(new, first):
    f, xi = new(), slack()
    if first:
        return f.squared_norm + cp.sum(pos(cp.square(t - f(X)) - 0.1)), []
    return f.squared_norm + cp.sum(xi), [cp.square(f(X) - t) <= 0.1 + xi, xi >= 0]


@listed(unique=False)
def absolute_or_square(new, first):
    f, xi = new(), slack()
    r = t - f(X)
    if first:
        return f.squared_norm + cp.sum(cp.maximum(cp.abs(r), 2 * cp.square(r))), []
    return f.squared_norm + cp.sum(xi), [r <= xi, -xi <= r, cp.square(2 * r) <= 2 * xi]


@listed()
def reject_option(new, first):
    f, xi = new(), slack()
    m = margin(f)
    if first:
        return f.squared_norm / 2 + cp.sum(cp.maximum(cp.maximum(0, 1 - m), 1 - 3 * m)), []
    return f.squared_norm / 2 + cp.sum(xi), [xi >= 0, xi >= 1 - m, xi >= 1 - 3 * m]


@listed()
def pinball_classifier(new, first):
    f, xi = new(intercept=False), slack()
    if first:
        return f.squared_norm / 2 + cp.sum(cp.scalene(1 - margin(f), 1, 0.3)), []
    return f.squared_norm / 2 + cp.sum(xi), [margin(f) >= 1 - xi, margin(f) <= 1 + xi / 0.3]


@listed()
def fair(new, first):
    f = new()
    if first:
        return f.squared_norm / 2 + hinges(f), [cp.abs(z @ f(X)) <= 0.01]
    covariance = cp.mean(multiply(n * z, f(X)))
    return cp.Maximize(-f.squared_norm - 2 * hinges(f)), [covariance <= 0.01, covariance >= -0.01]


@listed()
def calibrated_mean(new, first):
    f = new()
    if first:
        return f.squared_norm / 2 + hinges(f), [cp.mean(f(X)) == 0.4]
    return cp.Maximize(-f.squared_norm / 2 - hinges(f)), [0.4 * n - cp.sum(f(X)) == 0]


@listed()
def ranking(new, first):
    f, xi = new(intercept=False), slack(len(better), nonneg=True)
    if first:
        return f.squared_norm + cp.sum(pos(1 - f(X[better]) + f(X[worse]))), []
    return f.squared_norm + cp.sum(xi), [f(X)[better] - f(X)[worse] >= 1 - xi]


@listed()
def all_pairs(new, first):
    f = new(intercept=False)
    high, low = f(X[y > 0][:7]), f(X[y < 0][:7])
    gaps = high[:, None] - (low[None, :] if first else low)
    return f.squared_norm + cp.sum(pos(1 - gaps)), []


@listed()
def universum(new, first):
    f = new()
    if first:
        return f.squared_norm / 2 + hinges(f) + cp.sum(pos(cp.abs(f(U)) - 0.1)), []
    both = f(np.vstack((U, X)))
    outside = pos(both[:9] - 0.1) + pos(-both[:9] - 0.1)
    return f.squared_norm / 2 + cp.sum(pos(1 - multiply(y, both[9:]))) + cp.sum(outside), []


@listed()
def laplacian(new, first):
    f, edges = new(), np.eye(n)[better[:30]] - np.eye(n)[worse[:30]]
    smooth = cp.sum_squares(edges @ f(X)) if first else cp.quad_form(f(X), edges.T @ edges)
    return f.squared_norm / 2 + hinges(f) + smooth / 20, []


@listed(free=2)
def margin_distribution(new, first):
    f = new()
    m = margin(f)
    variance = cp.sum_squares(m - cp.mean(m)) / n if first else cp.var(m)
    return f.squared_norm / 2 + hinges(f) + 8 * variance - 4 * cp.mean(m), []


@listed(free=n + 2)
def top_k(new, first):
    f, level = new(), slack((), "level")
    loss = pos(1 - margin(f))
    worst = cp.sum_largest(loss, 55) if first else 55 * level + cp.sum(pos(loss - level))
    return f.squared_norm / 2 + worst, []


@listed(free=n + 1)
def neyman_pearson(new, first):
    f, xi = new(), slack(int((y < 0).sum()), nonneg=True)
    missed = f.squared_norm / 2 + cp.sum(pos(1 - f(X[y > 0])))
    if first:
        return missed, [cp.mean(pos(1 + f(X[y < 0]))) <= 0.2]
    return missed, [f(X[y < 0]) <= xi - 1, cp.sum(xi) <= 0.2 * xi.size]


@listed(free=2)
def minimax_regression(new, first):
    f, worst = new(), slack(())
    if first:
        return f.squared_norm + 9 * cp.norm_inf(t - f(X)), []
    return f.squared_norm + 9 * worst, [cp.abs(t - f(X)) <= worst]


@listed(["rbf"], free=3)
def semiparametric(new, first):
    f, trend, e = new(), slack(2, "trend"), slack()
    r = t - f(X) - X[:, :2] @ trend
    if first:
        return f.squared_norm + cp.sum_squares(r), []
    return f.squared_norm + cp.sum(e**2), [e == r]


@listed(free=2)
def ordinal(new, first):
    f, cuts = new(intercept=False), slack(2, "cuts")
    low, high = classes < 2, classes > 0
    if first:
        below, above = cuts[classes[low]] - f(X)[low], f(X)[high] - cuts[classes[high] - 1]
        return f.squared_norm + cp.sum(pos(1 - below)) + cp.sum(pos(1 - above)), []
    loss = sum(
        cp.sum(pos(1 + side * (f(X[classes == k + (side < 0)]) - cuts[k])))
        for k in (0, 1)
        for side in (1, -1)
    )
    return f.squared_norm + loss, [cp.diff(cuts) >= 0]


@listed(free=n + 1)
def crammer_singer(new, first):
    f, xi = new(intercept=False, outputs=3), slack((n, 1))
    own = cp.sum(multiply(ONE_HOT, f(X)), axis=1, keepdims=not first)
    if first:
        return f.squared_norm / 2 + cp.sum(cp.max(f(X) + 1 - ONE_HOT, axis=1) - own), []
    return f.squared_norm / 2 + cp.sum(xi), [f(X) + 1 - ONE_HOT - own <= xi]


@listed(free=3, unique=False)
def weston_watkins(new, first):
    f, xi = new(outputs=3), slack((n, 3), nonneg=True)
    own, centred = cp.outer(f(X)[np.arange(n), classes], np.ones(3)), cp.sum(f.b) == 0
    if first:
        return f.squared_norm + cp.sum(multiply(1 - ONE_HOT, pos(1 + f(X) - own))), [centred]
    return f.squared_norm + cp.sum(xi), [centred, own - f(X) >= 1 - ONE_HOT - xi]


@listed(["rbf"], free=2, unique=False)
def non_crossing_quantiles(new, first):
    levels = np.array([0.41, 0.53])
    if first:
        f = new(outputs=2)
        r = t[:, None] - f(X)
        loss = cp.maximum(multiply(levels[None], r), multiply(levels[None] - 1, r))
        return f.squared_norm + cp.sum(loss), [f(X)[:, 0] + 0.2 <= f(X)[:, 1]]
    pair = new(), new()
    loss = sum(cp.scalene(t - f(X), q, 1 - q) for f, q in zip(pair, levels, strict=True))
    norms = cp.sum_squares(cp.hstack([f.norm for f in pair]))
    return norms + cp.sum(loss), [pair[1](X) - pair[0](X) >= 0.2]


@listed(["rbf"], free=3, unique=False)
def privileged_information(new, first):
    f, g = new(), new("linear")
    norms = f.squared_norm / 2 + 2 * g.squared_norm
    if first:
        return norms + cp.sum(g(X)), [margin(f) >= 1 - g(X), g(X) >= 0]
    return norms / n + cp.mean(g(X)), [pos(1 - margin(f)) <= g(X)]


@listed(["linear"], free=2)
def elastic_net(new, first):
    f, size = new(), slack(4)
    loss = hinges(f)
    if first:
        return loss + cp.sum_squares(f.w) + 4 * cp.norm1(f.w), []
    return loss + f.squared_norm + 4 * cp.sum(size), [f.w <= size, -size <= f.w]


@listed(["linear"])
def signed_weights(new, first):
    f = new()
    objective = f.squared_norm / 2 + hinges(f)
    if first:
        return objective, [f.w >= 0, f.w <= np.array([0.5, np.inf, 1, 1])]
    return objective, [cp.min(f.w) >= 0, f.w[0] <= 0.5, cp.max(f.w[2:]) <= 1]


@listed(["linear"])
def fused(new, first):
    f = new()
    loss = hinges(f) if first else cp.sum(pos(1 - multiply(y, f(X) - f.b) - y * f.b))
    steps = cp.tv(f.w) if first else cp.sum(cp.abs(f.w[1:] - f.w[:-1]))
    return f.squared_norm + loss + 3 * steps, []


@listed(route="conic")
def logistic(new, first):
    f, xi = new(), slack()
    if first:
        return f.squared_norm / 2 + cp.sum(cp.logistic(-margin(f))), []
    return cp.Maximize(-f.squared_norm - 2 * cp.sum(xi)), [cp.logistic(-margin(f)) <= xi]


@listed(route="conic")
def robust(new, first):
    f, xi = new(), slack(nonneg=True)
    if first:
        return f.squared_norm / 2 + cp.sum(pos(1 - margin(f) + 0.05 * f.norm)), []
    return f.squared_norm / 2 + cp.sum(xi), [margin(f) >= 1 - xi + 0.05 * f.norm]


@listed(["linear"], route="conic")
def pure_l1(new, first):
    f, size = new(), slack(4)
    loss = hinges(f)
    if first:
        return loss + 2 * cp.norm1(f.w), []
    return loss / 2 + cp.sum(size), [cp.abs(f.w) <= size]
