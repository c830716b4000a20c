"""An evaluation's figures as a table."""

import math

from purse_ros.support.tables import format_table


def format_figures(figures: dict[str, dict[str, float]]) -> str:
    return format_table(figure_rows(figures))


def figure_rows(figures: dict[str, dict[str, float]]) -> list[list[str]]:
    """One column for each object, and one row for each of `Tally`'s figures."""
    shares = {
        "promised": "promised coverage",
        "lower_limit": "  95% lower limit for one calibration",
        "in_force": "sets with the promise in force",
        "covered": "measured coverage",
        "covered_low": "  95% interval, from",
        "covered_high": "  to",
        "covered_occluded": "  on the most occluded quarter",
        "answered": "instances answered",
        "ghost": "ghosts in frames without it",
        "recalled": "2D-projection recall",
        "recalled_without_symmetry": "  not modulo symmetry",
        "graspable": "sets within the grasp's tolerance",
        "selected_miss": "  that miss the true pose",
        "failed_grasp": "  with the true pose out of tolerance",
    }
    sizes = {
        "rotation_error": ("median error, degrees", 180 / math.pi, 1),
        "translation_error": ("median error, metres", 1, 3),
        "rotation_bound": ("median certified bound, degrees", 180 / math.pi, 1),
        "translation_bound": ("median certified bound, metres", 1, 3),
        "frames": ("distinct frames with a set", 1, 0),
    }
    rows = [["", *figures]]
    for key, (label, scale, decimals) in {
        **{key: (label, 100, 1) for key, label in shares.items()},
        **sizes,
    }.items():
        unit = "%" if key in shares else ""
        values = [column[key] * scale for column in figures.values()]
        rows.append(
            [label, *("-" if math.isnan(value) else f"{value:.{decimals}f}{unit}" for value in values)]
        )
    return rows
