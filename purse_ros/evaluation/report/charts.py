"""One object's charts, as SVG. They hold no text of the user's."""

import base64
import io
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, PercentFormatter
from scipy import stats

from purse_ros.calibrating.records import Record
from purse_ros.conformal.scores import Terms
from purse_ros.conformal.thresholds import rank
from purse_ros.evaluation.metrics import Tally, interval
from purse_ros.evaluation.results import Results

_EPSILONS = np.arange(1, 51) / 100
_BLUE, _RED, _GREY = "#1f6fb2", "#c8372d", "#555555"
_TIME_BINS, _DIFFICULTY_BINS, _MOST_POINTS = 8, 4, 1000


def coverage_curve(results: Results, name: str) -> np.ndarray:
    """Rows of ε, promised and measured coverage, and the calibration's mean size, where every split allows that ε."""
    score, rows, stacks = results.rule.score, [], []
    for calibration, held_out, colour in results.trials:
        if calibration and name not in calibration.distances:
            calibration = colour
        sets = [each.distances[score] for entry in held_out if (each := entry.sightings[name]).distances]
        if sets and calibration:
            weights = np.concatenate([np.full(each.rows, 1 / each.rows) for each in sets])
            stacks.append(
                (
                    calibration.of(name, score),
                    Terms.stack([each.at(row) for each in sets for row in range(each.rows)]),
                    weights,
                )
            )
    for epsilon in sorted({*_EPSILONS.tolist(), results.rule.epsilon}):
        rule = replace(results.rule, epsilon=epsilon)
        try:
            hits = [
                weights @ (sets.ratio_to(rule.thresholds(name, own)) <= 1) for own, sets, weights in stacks
            ]
        except ValueError:  # There is no finite set at this ε.
            continue
        promised, measured = (
            rule.guarantee(stacks[0][0]).coverage,
            sum(hits) / sum(each[2].sum() for each in stacks),
        )
        rows.append((epsilon, promised or np.nan, measured, np.mean([each[0].rows for each in stacks])))
    return np.array(rows)


def object_charts(results: Results, name: str) -> str:
    """As a data URL."""
    tally, promised = results.tallies[name], results.figures[name]["promised"]
    figure = Figure((12.5, 6.6))
    axes = figure.subplot_mosaic("EEEERRRRTTTT;tttvvvdddccc")
    figure.subplots_adjust(0.055, 0.08, 0.99, 0.95, wspace=2.2, hspace=0.42)
    _across_epsilon(axes["E"], results, name)
    _against_bounds(
        axes["R"], np.degrees([tally.rotation_bound, tally.rotation_error]), "Rotation", "degrees"
    )
    _against_bounds(axes["T"], np.array([tally.center_bound, tally.center_error]), "Centre", "metres")

    entries, covered = _by_frame(tally)
    sightings = [entry.sightings[name] for entry in entries]
    shares = [each.visible_shares.max() for each in sightings]
    distances = [np.linalg.norm(each.truths.translation, axis=1).min() for each in sightings]
    confidences = [max(seen.confidence for seen in each.predictions) for each in sightings]
    for key, title, label, values, bins in (
        ("t", "Over time", *_times(results, entries), _TIME_BINS),
        ("v", "By occlusion", "visible share of the object", shares, _DIFFICULTY_BINS),
        ("d", "By distance", "metres from the camera", distances, _DIFFICULTY_BINS),
        ("c", "By confidence", "the network's confidence", confidences, _DIFFICULTY_BINS),
    ):
        _in_bins(axes[key], np.array(values, float), covered, bins, promised)
        axes[key].set(title=title, xlabel=label, ylabel="coverage" if key == "t" else "")
    for panel in axes.values():
        panel.spines[["top", "right"]].set_visible(False)
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.getvalue()).decode()}"


def _across_epsilon(panel: Any, results: Results, name: str) -> None:
    figures, rule = results.figures[name], results.rule
    if results.recorded:
        epsilon = 1 - figures["promised"]
        panel.plot([0, 0.5], [1, 0.5], "--", color=_GREY, label="promised")
    else:
        epsilon, (epsilons, promised, measured, sizes) = rule.epsilon, coverage_curve(results, name).T
        count, tested = round(sizes[0]), int(figures["frames"])
        if not rule.per_keypoint:
            misses = np.array([rank(count, each, rule.delta) for each in epsilons.tolist()])
            law, ends = (count + 1 - misses, misses), [[0.05], [0.95]]
            band = {"color": _BLUE, "linewidth": 0}
            panel.fill_between(
                epsilons, *stats.beta.ppf(ends, *law), alpha=0.22, label="Beta band, 5-95%", **band
            )
            if not results.is_resplit:
                spread = stats.betabinom.ppf(ends, tested, *law) / tested
                panel.fill_between(epsilons, *spread, alpha=0.1, label=f"as seen on {tested} frames", **band)
        panel.plot(epsilons, promised, "--", color=_GREY, label="promised")
        panel.plot(epsilons, measured, color=_BLUE, label="measured")
    reach = [[figures["covered"] - figures["covered_low"]], [figures["covered_high"] - figures["covered"]]]
    panel.errorbar(epsilon, figures["covered"], reach, fmt="o", color="black", capsize=3, label="this run")
    panel.set(title="Coverage across ε", xlabel="ε", ylabel="coverage", xlim=(0, None), ylim=(None, 1.01))
    panel.yaxis.set_major_formatter(PercentFormatter(1, 0))
    panel.legend(frameon=False, fontsize="small", loc="lower left")


def _against_bounds(panel: Any, pairs: np.ndarray, title: str, unit: str) -> None:
    pairs = pairs[:, np.isfinite(pairs).all(axis=0) & (pairs > 0).all(axis=0)]
    bounds, errors = pairs[:, :: pairs.shape[1] // _MOST_POINTS + 1]
    panel.set(
        title=f"{title}: error against bound", xlabel=f"certified bound, {unit}", ylabel=f"error, {unit}"
    )
    if len(bounds):
        panel.scatter(bounds, errors, 12, np.where(errors > bounds, _RED, _BLUE), alpha=0.7, linewidths=0)
        ends = (min(bounds.min(), errors.min()) / 1.5, max(bounds.max(), errors.max()) * 1.5)
        panel.plot(ends, ends, "--", color=_GREY, linewidth=1)
        panel.set(xscale="log", yscale="log", xlim=ends, ylim=ends)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set(major_formatter="{x:g}", minor_formatter=NullFormatter())


def _by_frame(tally: Tally) -> tuple[list[Record], np.ndarray]:
    """Each distinct frame, and its mean coverage over the trials in which it reported."""
    entries, outcomes = {entry.digest: entry for _, entry in tally.scored}, defaultdict(list)
    for (_, entry), covered in zip(tally.scored, tally.covered, strict=True):
        outcomes[entry.digest].append(covered)
    return list(entries.values()), np.array([np.mean(outcomes[digest]) for digest in entries])


def _times(results: Results, entries: list[Record]) -> tuple[str, list[float]]:
    """Recordings follow each other, in the order given."""
    every = [entry for run in results.runs for entry in run.records]
    stamps = [entry.location.stamp for entry in every if entry.location.stamp is not None]
    if len(stamps) < len(every):
        label, times = "frame, in order", np.arange(len(every))
    else:
        names = np.array([entry.location.recording for entry in every])
        label, times = "seconds", np.cumsum([0, *np.diff(stamps).clip(0) / 1e9 * (names[1:] == names[:-1])])
    by_digest = dict(zip((entry.digest for entry in every), times.tolist(), strict=True))
    return label, [by_digest[entry.digest] for entry in entries]


def _in_bins(panel: Any, values: np.ndarray, covered: np.ndarray, bins: int, promised: float) -> None:
    """Equal numbers of frames a bin. A bar spans its values, and its whisker is the 95% interval."""
    panel.set_ylim(0, 1.03)
    panel.yaxis.set_major_formatter(PercentFormatter(1, 0))
    order = np.argsort(values, kind="stable")[: np.isfinite(values).sum()]
    if not len(order):
        panel.text(0.5, 0.5, "not in the data", ha="center", color=_GREY, transform=panel.transAxes)
        return panel.set_xticks([])
    panel.axhline(promised, linestyle="--", color=_GREY, linewidth=1)
    for part in np.array_split(order, np.clip(len(order) // 5, 1, bins)):
        share, middle = covered[part].mean(), np.median(values[part])
        low, high = interval(share, len(part))
        color = _RED if high < promised else _BLUE
        panel.plot(values[part[[0, -1]]], [share, share], color=color, linewidth=2)
        panel.errorbar(
            middle, share, [[share - low], [high - share]], fmt="o", color=color, markersize=4, linewidth=1
        )
