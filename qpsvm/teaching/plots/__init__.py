"""Plots. Each takes `ax=` and returns it, and tells things apart by shape as well as colour."""

from qpsvm.teaching.plots.boundary import plot_boundary
from qpsvm.teaching.plots.duality import plot_gap
from qpsvm.teaching.plots.hulls import plot_hulls
from qpsvm.teaching.plots.losses import plot_losses
from qpsvm.teaching.plots.path import plot_path
from qpsvm.teaching.plots.regions import plot_regions
from qpsvm.teaching.plots.smo import plot_smo_step
from qpsvm.teaching.plots.tube import plot_tube

__all__ = [
    "plot_boundary",
    "plot_gap",
    "plot_hulls",
    "plot_losses",
    "plot_path",
    "plot_regions",
    "plot_smo_step",
    "plot_tube",
]
