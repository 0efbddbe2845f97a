"""The DET curve, beside the histograms of both kinds of scores."""

import os
import statistics
from typing import Any

import numpy as np

from .._base.errors import needs_extra
from .._catalog.entries import PathLike
from ._rates import REJECTED, Roc
from ._report import percent

_TICKS = np.array([1e-8, 1e-7, 1e-6, 1e-5, 1e-4, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95])
_BINS = 60
_COLORS = "#1f77b4", "#d95f02"


def save_plot(path: PathLike, roc: Roc, rate_names: tuple[str, str], notes: list[str]) -> None:
    with needs_extra("plots", "matplotlib"):
        import matplotlib  # noqa: F401
    # Unlike pyplot, a figure of our own needs no display, and leaves the user's figures alone.
    from matplotlib.figure import Figure

    figure = Figure((11, 4.8), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_det(left, roc, rate_names)
    _draw_histograms(right, roc)
    if notes:
        figure.supxlabel("\n".join(notes), fontsize="small")
    figure.savefig(os.fsdecode(path), dpi=150)


def _deviates(rates: Any) -> Any:
    """A DET curve's scale, on which normally distributed scores give a straight line."""
    return np.vectorize(statistics.NormalDist().inv_cdf)(np.clip(rates, 1e-12, 1 - 1e-12))


def _draw_det(axes: Any, roc: Roc, rate_names: tuple[str, str]) -> None:
    eer = roc.eer()
    axes.plot(*map(_deviates, roc.corners), color=_COLORS[0])
    axes.plot(*_deviates([[eer], [eer]]), "ko", label=f"EER {percent(eer)}")
    limits = []
    for axis, name, scores in zip((axes.xaxis, axes.yaxis), rate_names, (roc.impostor, roc.genuine), strict=True):
        axis.set_ticks(_deviates(_TICKS), [np.format_float_positional(100 * tick, 6, trim="-") for tick in _TICKS])
        axis.set_label_text(f"{name}, %")
        # An axis ends just below one error, because the trials cannot show less.
        limits.append(_deviates([min(0.5 / len(scores), 0.01), 0.6 if eer < 0.3 else 0.96]))
    axes.set(xlim=limits[0], ylim=limits[1], title="DET curve")
    axes.tick_params(labelsize="small")
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")


def _draw_histograms(axes: Any, roc: Roc) -> None:
    kinds = [scores[scores > REJECTED] for scores in (roc.genuine, roc.impostor)]
    extremes = np.concatenate([end for scores in kinds for end in (scores[:1], scores[-1:])])
    edges = np.histogram_bin_edges(extremes.astype(np.float64), _BINS)
    for name, scores, color in zip(roc.names, kinds, _COLORS, strict=True):
        shares = 100 * np.histogram(scores, edges)[0] / max(1, len(scores))
        axes.stairs(shares, edges, fill=True, alpha=0.55, color=color, label=f"{len(scores):,} {name}")
    axes.set(xlabel="Score", ylabel="Share of its kind, %", title="Scores")
    axes.legend()
