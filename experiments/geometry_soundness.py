"""Hold the certified answers on many random sets against members that PoseLib and SciPy find.

Prints a Markdown table, and exits with 1 if any answer is wrong. 10,000 problems take some minutes.
"""

import argparse
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "test" / "geometry"))

from pose_problems import KINDS, make_problem
from soundness import Audit, audit


def summary(name: str, audits: list[Audit]) -> str:
    bounds = [result.bounds for result in audits]
    witnessed = [b for b in bounds if b.rotation_witness is not None]
    bounded = [b for b in witnessed if b.translation < np.inf]
    tight = sum(
        b.rotation <= 1.05 * b.rotation_attained and b.translation <= 1.05 * b.translation_attained
        for b in bounded
    )
    closeness = [result.closeness for result in audits if result.members]
    cells = (
        name,
        len(audits),
        sum(result.members for result in audits),
        sum(bool(result.faults) for result in audits),
        f"{np.median(closeness):.2%}" if closeness else "",
        sum(b.empty for b in bounds),
        len(witnessed) - len(bounded),
        sum(not b.empty for b in bounds) - len(witnessed),
        f"{tight} of {len(bounded)}",
    )
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--problems", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=1_000_000)
    arguments = parser.parse_args()
    print(
        "| Kind | Problems | Members | Wrong | Pressure | Proved empty | Unbounded | Neither | Within 5% |\n"
        "|---|---|---|---|---|---|---|---|---|"
    )
    everything = []
    for index, kind in enumerate(KINDS):
        audits = []
        for seed in range(
            arguments.first_seed + index, arguments.first_seed + arguments.problems, len(KINDS)
        ):
            audits.append(audit(make_problem(kind, seed), seed))
            for fault in audits[-1].faults:
                print(f"{kind}, seed {seed}: {fault}", file=sys.stderr)
        print(summary(kind, audits), flush=True)
        everything += audits
    print(summary("all", everything))
    return int(any(result.faults for result in everything))


if __name__ == "__main__":
    sys.exit(main())
