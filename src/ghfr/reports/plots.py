"""An evaluation's curves and the paper's figures 2, 4 and 5, as PNG files. No function uses pyplot's global state."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator
from scipy.special import ndtr, ndtri

from ghfr.evaluation.bootstrap import MethodSummary
from ghfr.evaluation.paper.ablation import SimilarityMaps
from ghfr.evaluation.paper.figures import BINARY_MAP_THRESHOLD, PANEL_TITLES, Figures

type _Curves = Mapping[str, np.ndarray]  # by legend label; each is float64 (2, points), with x above y

# The Okabe-Ito palette. Line styles also differ, for color-blind readers and grayscale printing.
_COLORS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_LINE_STYLES = ("-", "--", "-.", ":")
_PANEL_SIZE_INCHES = (5.2, 3.9)
_DET_TICKS_PERCENT = (0.001, 0.01, 0.1, 1, 5, 20, 50, 80)
_EVALUATION_MAX_RANK = 50
_ABLATION_MAX_RANK = 20  # the variants differ only at low ranks


def render_evaluation_plots(results: Mapping[str, MethodSummary]) -> dict[str, bytes]:
    """Return PNG files of the CMC, ROC, DET and open-set curves of each method in `results`, by file name."""
    figures = {name: Figure(_PANEL_SIZE_INCHES, layout="constrained") for name in ("cmc", "roc", "det", "open-set")}
    cmc_axes, roc_axes, det_axes, open_set_axes = (figure.add_subplot() for figure in figures.values())
    roc_curves = _get_percent_curves(results, "roc")
    open_set_curves = _get_percent_curves(results, "open_set")

    _plot_cmc(cmc_axes, results, "Cumulative match (CMC)", _EVALUATION_MAX_RANK)
    _plot_det(det_axes, roc_curves)
    _plot_curves(roc_axes, roc_curves, "Verification (ROC)", "False accept rate, %", "Verified, %")
    _plot_curves(open_set_axes, open_set_curves, "Open-set identification", "FPIR, %", "FNIR, %")
    for axes in (roc_axes, open_set_axes):
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    return {f"{name}.png": _encode_png(figure) for name, figure in figures.items()}


def render_paper_figures(figures: Figures) -> dict[str, bytes]:
    """Return PNG files of the paper's figures 2, 4 and 5, by file name."""
    panel_width, panel_height = _PANEL_SIZE_INCHES
    figure_4 = Figure((2 * panel_width, 2 * panel_height), layout="constrained")
    figure_5 = Figure(_PANEL_SIZE_INCHES, layout="constrained")
    panel_axes = [*figure_4.subplots(2, 2).flat, figure_5.add_subplot()]
    for (panel_name, title), axes in zip(PANEL_TITLES.items(), panel_axes, strict=True):
        if panel_name in ("neighbours", "fusion"):
            _plot_rank_1_rates(axes, figures.panels[panel_name], title)
        else:
            _plot_cmc(axes, figures.panels[panel_name], title, _ABLATION_MAX_RANK)
    return {
        "figure-2.png": _encode_png(_draw_similarity_maps(figures.maps, binarize=True)),
        "figure-2-grey.png": _encode_png(_draw_similarity_maps(figures.maps, binarize=False)),
        "figure-4.png": _encode_png(figure_4),
        "figure-5.png": _encode_png(figure_5),
    }


def _get_curve(summary: MethodSummary, curve_name: str) -> np.ndarray:
    """Return the x and y values of one curve in `summary`, as float64 (2, points)."""
    return np.array(list(summary.curves[curve_name].values()), float)


def _get_percent_curves(results: Mapping[str, MethodSummary], curve_name: str) -> _Curves:
    return {method_name: 100 * _get_curve(summary, curve_name) for method_name, summary in results.items()}


def _plot_curves(axes: Axes, curves: _Curves, title: str, x_label: str, y_label: str) -> None:
    for (label, points), color, line_style in zip(curves.items(), cycle(_COLORS), cycle(_LINE_STYLES)):
        axes.plot(*points, label=label, color=color, linestyle=line_style)
    _style_axes(axes, title, x_label, y_label)
    axes.legend(frameon=False, ncols=1 if len(curves) <= 4 else 2)


def _style_axes(axes: Axes, title: str, x_label: str, y_label: str) -> None:
    axes.set(title=title, xlabel=x_label, ylabel=y_label)
    axes.grid(color="#dfe3e9")
    axes.spines[["top", "right"]].set_visible(False)
    axes.ticklabel_format(useOffset=False)


def _plot_cmc(axes: Axes, results: Mapping[str, MethodSummary], title: str, max_rank: int) -> None:
    curves = {}
    for label, summary in results.items():
        ranks, identification_rates = _get_curve(summary, "cmc")[:, :max_rank]
        curves[label] = np.array([ranks, 100 * identification_rates])
    _plot_curves(axes, curves, title, "Rank", "Found, %")
    last_rank = max(points[0, -1] for points in curves.values())
    ticks = MaxNLocator(5, integer=True, steps=[1, 2, 5]).tick_values(0, last_rank)
    axes.set_xticks([1, *(tick for tick in ticks if 1 < tick <= last_rank)])
    y_min = min(axes.get_ylim()[0], 99)
    axes.set_ylim(y_min, 100 + (100 - y_min) / 30)


def _plot_det(axes: Axes, roc_curves: _Curves) -> None:
    """Plot the false reject rate against the false accept rate on normal deviate axes. `roc_curves` are in percent."""
    curves = {}
    for method_name, (false_accept_rates, verification_rates) in roc_curves.items():
        points = np.array([false_accept_rates, 100 - verification_rates])
        points[(points <= 0) | (points >= 100)] = np.nan  # the normal deviates of 0% and 100% are infinite
        is_off_scale = np.isnan(points).any(axis=0).all()
        curves[f"{method_name} (off the scale)" if is_off_scale else method_name] = points
    _plot_curves(axes, curves, "Detection error trade-off (DET)", "False accept rate, %", "False reject rate, %")

    transforms = (lambda percent: ndtri(np.clip(percent / 100, 1e-9, 1 - 1e-9)), lambda deviate: 100 * ndtr(deviate))
    axes.set_xscale("function", functions=transforms)
    axes.set_yscale("function", functions=transforms)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_ticks(_DET_TICKS_PERCENT, [f"{tick:g}" for tick in _DET_TICKS_PERCENT])
        axis.set_minor_locator(NullLocator())
    axes.set(xlim=(_DET_TICKS_PERCENT[0] / 2, 50), ylim=(_DET_TICKS_PERCENT[1], 95))


def _plot_rank_1_rates(axes: Axes, results: Mapping[str, MethodSummary], title: str) -> None:
    """Plot the rank-1 rate and its confidence interval against the keys of `results`, which are integers as text."""
    parameter_values = [int(key) for key in results]
    estimates = [summary.figures["rank_1"][:3] for summary in results.values()]
    rates, lower_bounds, upper_bounds = 100 * np.array(estimates).T
    axes.fill_between(parameter_values, lower_bounds, upper_bounds, color=_COLORS[0], alpha=0.15, linewidth=0)
    axes.plot(parameter_values, rates, color=_COLORS[0], marker="o")
    axes.set_xticks(parameter_values)
    _style_axes(axes, title, title.split(" (")[0], "Rank 1 and its 95% interval, %")


def _draw_similarity_maps(pairs: Sequence[SimilarityMaps], *, binarize: bool) -> Figure:
    """Return figure 2: a row for each of `pairs`, with its probe, its photo and its patch similarities for each K."""
    column_titles = ["Probe", "Photo", *(f"K = {neighbor_count}" for neighbor_count in pairs[0].neighbours)]
    figure = Figure((1.2 * len(column_titles), 1.8 * len(pairs)), layout="constrained")
    axes_grid = figure.subplots(len(pairs), len(column_titles))
    for row_index, pair in enumerate(pairs):
        row_axes = axes_grid[row_index]
        intensities = pair.similarities > BINARY_MAP_THRESHOLD if binarize else pair.similarities
        for axes, image in zip(row_axes, [pair.probe.crop, pair.photo.crop, *(255 * intensities)], strict=True):
            axes.imshow(image, cmap="gray", vmin=0, vmax=255, extent=(0, 4, 0, 5), interpolation="nearest")
            axes.set(xticks=[], yticks=[])
        row_axes[0].set_ylabel("One person" if pair.same_person else "Two people")
        for axes, similarity_map in zip(row_axes[2:], pair.similarities, strict=True):
            axes.set_xlabel(f"{similarity_map.mean():.3f}")
    for axes, title in zip(axes_grid[0], column_titles, strict=True):
        axes.set_title(title)
    return figure


def _encode_png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=150)
    return buffer.getvalue()
