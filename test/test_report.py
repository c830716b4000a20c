"""The report's verdicts and advice, BOP's recalls, and the page in a real browser."""

import json
import math
from dataclasses import replace

import numpy as np
import pytest
from browser import Page
from selenium.webdriver import Keys

from purse_ros.calibrating.records import record
from purse_ros.cli import main
from purse_ros.conformal.rule import Rule
from purse_ros.datasets.bop import BopFolder, write_scene
from purse_ros.datasets.frame import Label
from purse_ros.evaluation.bop_recall import bop_recalls
from purse_ros.evaluation.metrics import HIDDEN, Grasp, Judge, Trial, evaluate
from purse_ros.evaluation.report.advice import advise
from purse_ros.evaluation.report.summary import Rate, Summary
from purse_ros.evaluation.report.verdicts import grasp_answer, reliance_answer, weakest
from purse_ros.evaluation.results import Limits, Results
from purse_ros.geometry import Camera, Pose
from purse_ros.objects.symmetry import Symmetry

HALF_TURN, LOOSE = np.diag([-1.0, -1, 1, 1]), Grasp(math.radians(60), 0.3)


@pytest.fixture(scope="module")
def records(estimator, frames):
    return [replace(each, simulated=True) for each in record(estimator.bundle, frames[:20], "cpu")]


def summarized(estimator, records, growth, grasp):
    """With the stored thresholds times `growth`."""
    (model,), stored = estimator.bundle.objects, estimator.calibration
    grown = replace(stored, distances={"tugboat": {"pose": stored.of("tugboat", "pose").times(growth)}})
    trials = [Trial(grown, records)]
    tallies = {"tugboat": evaluate(model, trials, Rule(), grasp, 1)}
    return Summary(Results(estimator.bundle, [], trials, Rule(), grasp, [], tallies, Limits()), model)


@pytest.mark.parametrize(
    ("count", "growth", "grasp", "rely", "can_grasp", "step"),
    [
        (20, 2, LOOSE, "Yes", "Yes", "Record the scene without the objects"),
        (20, 0.1, LOOSE, "No: the promise did not hold", "No", "Calibrate again"),
        (5, 2, LOOSE, "Not known", "Probably", "Record more frames"),
        (20, 2, Grasp(LOOSE.angle, 0.001), "Yes", "Rarely", "Add depth"),
    ],
)
def test_the_verdicts_and_the_advice_follow_the_figures(
    estimator, records, count, growth, grasp, rely, can_grasp, step
):
    summary = summarized(estimator, records[:count], growth, grasp)
    assert reliance_answer([summary]).headline.startswith(rely)
    assert grasp_answer([summary]).headline.startswith(can_grasp)
    assert step in actions(summary)


def test_the_worst_object_is_named_and_not_averaged_away(estimator, records):
    good, broken, loose = (
        summarized(estimator, records, *each) for each in ((2, LOOSE), (0.1, LOOSE), (2, Grasp(0.001, 0.3)))
    )
    broken.name, loose.name = "duck", "cat"
    answer = reliance_answer([good, broken, good])
    assert (answer.style, answer.headline) == ("bad", "No: the promise did not hold (duck)")
    assert weakest([good, loose]).startswith("Worst is cat, at 0%. Its main obstacle: rotation bound")


def actions(summary):
    return [each.action for each in advise(summary.results, [summary])]


@pytest.mark.parametrize(("failures", "verdict"), [(2, "Yes"), (5, "Doubtful"), (10, "No: too many")])
def test_failed_grasps_decide_the_verdict_and_are_not_averaged_away(estimator, records, failures, verdict):
    good, failing = (summarized(estimator, records, 2, LOOSE) for _ in range(2))
    failing.failed_grasps = Rate(failures / 20, 20, False)
    answer = grasp_answer([good, failing])
    assert answer.headline.startswith(verdict)
    assert (f"{failures} of 20 such sets" in answer.details) == (verdict != "Yes")
    assert any("lower epsilon" in each for each in actions(failing)) == (verdict != "Yes")


def test_the_main_obstacle_gets_a_step_even_if_rare_and_the_commonest_comes_first(estimator, records):
    summary = summarized(estimator, records, 2, LOOSE)
    summary.graspable, summary.unanswered = Rate(0.75, 20, False), {HIDDEN: Rate(0.14, 20, False)}
    assert "Get a clearer view" in actions(summary)
    summary = summarized(estimator, records, 2, Grasp(0.001, 0.3))
    summary.unanswered = {HIDDEN: Rate(0.2, 20, False)}
    assert actions(summary)[-3:-1] == ["Fuse several views, or move closer", "Get a clearer view"]


def test_a_verdict_on_renders_says_so(estimator, records):
    real = [replace(each, simulated=False) for each in records]
    for frames, is_said in ((records, True), (real, False)):
        details = reliance_answer([summarized(estimator, frames, 2, LOOSE)]).details
        assert ("are renders" in details) == is_said


def test_bops_recalls_are_shares_of_its_ten_thresholds(estimator, easy_frame):
    (model,), (entry,) = estimator.bundle.objects, record(estimator.bundle, [easy_frame], "cpu")
    sighting = entry.sightings["tugboat"]
    (estimate,) = Judge.of("tugboat", Trial(estimator.calibration, []), Rule()).estimates(sighting)
    truth = Pose(np.eye(3), np.array([0, 0, 100.0]))  # So far that a shift moves every vertex's pixel alike.
    shift = 0.22 * model.diameter  # within 6 of MSSD's thresholds
    matrix = np.diag([2 * 12 * 100 / shift, 1, 1])  # 12 px in an image 640 px wide: within 8 of MSPD's
    camera = Camera(matrix, 1280, 960)

    def recalls(poses, visible=(1,), model=model, targets=None):
        truths = Pose.stack(truth.shifted((0, 5 * n, 0)) for n in range(len(visible)))
        seen = {"tugboat": replace(sighting, truths=truths, visible_shares=np.array(visible, float))}
        found = [replace(estimate, pose=each, confidence=1 / n) for n, each in enumerate(poses, 1)]
        both = bop_recalls(model, replace(entry, sightings=seen, camera=camera, bop_targets=targets), found)
        return [each.tolist() for each in both]

    near, turned = truth.shifted((shift, 0, 0)), truth @ Pose.from_matrix(HALF_TURN)
    assert recalls([near]) == [[0.6], [0.8]]
    assert recalls([]) == recalls([turned, truth]) == [[0], [0]]  # One instance allows one estimate.
    assert recalls([turned], model=replace(model, symmetry=Symmetry(np.array([np.eye(4), HALF_TURN])))) == [
        [1],
        [1],
    ]
    assert recalls([near, truth], (1, np.nan))[0] == [1, 0]  # An instance is found once.
    assert recalls([truth], (0.09,)) == recalls([truth], targets={}) == [[], []]
    assert recalls([truth], (0.09, 0.01), targets={model.bop_id: 1}) == [[1], [1]]


def test_only_a_test_split_takes_bops_list_of_targets(frames, tmp_path):
    for split in ("test", "val"):
        write_scene(tmp_path / split / "000002", frames[:2])
    rows = [{"scene_id": 2, "im_id": 1, "obj_id": 1, "inst_count": 1}]
    (tmp_path / "test_targets_bop19.json").write_text(json.dumps(rows))
    assert [each.bop_targets for each in BopFolder(tmp_path)] == [{}, {1: 1}]
    assert [each.bop_targets for each in BopFolder(tmp_path, "val")] == [None, None]


@pytest.mark.slow
def test_the_first_screen_gives_the_verdict_and_a_miss_enlarges(browser, easy_frame, tmp_path):
    pose, rgb = easy_frame.labels[0].pose, easy_frame.rgb
    labels = [pose, pose @ HALF_TURN, pose @ HALF_TURN, pose + np.eye(4, k=3) * 0.05]
    cases = [
        replace(easy_frame, rgb=np.where(rgb == n, n + 1, rgb), labels=(Label(1, each, 1),))
        for n, each in enumerate(labels, 100)
    ]
    cases += [replace(easy_frame, labels=()), replace(easy_frame, rgb=rgb * 0, labels=(Label(1, pose, 0.2),))]
    write_scene(tmp_path / "<i>data", cases, simulated=True)
    path = tmp_path / "report.html"
    assert main(["evaluate", "demo", str(tmp_path / "<i>data"), "--every-frame", "--report", str(path)]) == 0

    page = Page(browser, path)
    assert page.text("#reliance .headline") == "No: the promise did not hold"
    assert "1 of 4 frames (25%), against a promise of 90%" in page.text("#reliance")
    assert page.text("#grasping .headline").startswith("No")
    assert "2 of 5 estimates are in place" in page.text("#advice")
    assert page.texts("#overview td")[-2:] == ["100% 1 of 1", "mostly hidden 1 of 5"]
    assert page.box("#overview")["bottom"] < 800

    figures = [f"#{each.get_attribute('id')}" for each in browser.find_elements("css selector", "figure")]
    turned = next(each for each in figures if "<i>data, frame 1" in page.text(each))
    small = page.box(f"{turned} img")["width"]
    page.click(f"{turned} img")
    assert 350 < small < 550 < page.box(f"{turned} img")["width"] <= page.box(turned)["bottom"] <= 800
    assert any(each.startswith("rotation") for each in page.texts(f"{turned} .terms .bad"))
    page.press(Keys.ESCAPE)
    assert page.box(f"{turned} img")["width"] == small

    page.click("#advice button")  # a label to check
    assert page.text("figure:popover-open").startswith(("Ghost", "Missed by"))
    assert page.faults() == []
