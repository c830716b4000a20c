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
        "used_depth": "sets that used depth",
        "covered": "measured coverage",
        "covered_low": "  95% interval, from",
        "covered_high": "  to",
        "covered_occluded": "  on the most occluded quarter",
        "answered": "instances answered",
        "ghost": "ghosts in frames without it",
        "recalled": "2D-projection recall",
        "recalled_without_symmetry": "  not modulo symmetry",
        "mssd_recall": "BOP's average recall by MSSD",
        "mspd_recall": "  by MSPD",
        "graspable_instances": "instances within the grasp's tolerance",
        "graspable": "sets within the grasp's tolerance",
        "selected_miss": "  that miss the true pose",
        "failed_grasp": "  with the true pose out of tolerance",
    }
    sizes = {
        "rotation_error": ("median error, degrees", 180 / math.pi, 1),
        "center_error": ("median error at the centre, metres", 1, 4),
        "translation_error": ("  at the origin", 1, 4),
        "rotation_bound": ("median certified bound, degrees", 180 / math.pi, 1),
        "center_bound": ("median certified bound at the centre, metres", 1, 4),
        "translation_bound": ("  at the origin", 1, 4),
        "frames": ("distinct frames with a set", 1, 0),
        "frames_absent": ("distinct frames without the object", 1, 0),
        "instances": ("labelled instances", 1, 0),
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
