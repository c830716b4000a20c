"""The marking page in a real browser, and the command that reads what it saves."""

import json
import re
import shlex
from dataclasses import replace

import numpy as np
import pytest
from browser import Page
from recordings import CORNERS, arm_messages, camera_messages, orbit, recorded_pixel, write
from selenium.webdriver import Keys

from purse_ros.cli import main
from purse_ros.datasets.options import DatasetOptions
from purse_ros.datasets.sources import open_data
from purse_ros.geometry import Pose

pytestmark = pytest.mark.slow
OTHER = '</script><b>"it\'s" {{ é }}'


class MarkingPage(Page):
    """The page's own views are asked only where something is drawn. All else is clicks and keys."""

    def screen(self, canvas, place):
        box = self.box(canvas)
        return np.array([box["x"], box["y"]]) + place[:2]

    def at_pixel(self, pixel):
        return self.screen("#frame", self.run("return frameView.placeOf(arguments[0])", list(pixel)))

    def pick(self, corner):
        """Turn the model until the corner shows, and click it. Returns the point that the page took."""
        seen = "const seen = modelView.placed(arguments[0]); return modelView.isVisible(seen) && seen"
        for _ in range(20):
            if place := self.run(seen, corner.tolist()):
                self.click_at(self.screen("#model", place))
                return self.run(
                    "return [...document.querySelectorAll('#coordinates input')].map(e => +e.value)"
                )
            self.click_at((100, 100), drag_to=(190, 120))
        raise AssertionError(f"{corner} never showed")

    def load(self, path):
        self.find("#file").send_keys(str(path))
        return self.wait_for(lambda: path.name in (notice := self.text("#notice")) and notice)

    def save(self, folder):
        self.window.execute_cdp_cmd(
            "Browser.setDownloadBehavior", {"behavior": "allow", "downloadPath": str(folder)}
        )
        self.click("#save")
        path = folder / "marks.json"
        self.wait_for(lambda: path.exists() and path.stat().st_size)
        return json.loads(path.read_text("utf-8"))

    @property
    def rows(self):
        return self.texts("#points button:first-child")


@pytest.fixture(scope="module")
def recording():
    return orbit(4, seed=0)


@pytest.fixture(scope="module")
def folder(recording, estimator, tmp_path_factory):
    folder, (model,) = tmp_path_factory.mktemp("marking"), estimator.bundle.objects
    replace(estimator.bundle, objects=(model, replace(model, name=OTHER, bop_id=2))).save(
        folder / "two parts"
    )
    write(folder / "run; $(1)", camera_messages(recording[0]) + arm_messages(recording[1]))
    places = [str(folder / each) for each in ("two parts", "run; $(1)")]
    assert main(["label", *places, f"--page={folder}/marks.html", "--fixed-frame", "base", "--replace"]) == 0
    return folder


@pytest.fixture
def page(browser, folder):
    page = MarkingPage(browser, folder / "marks.html")
    page.run("localStorage.clear()")
    browser.refresh()
    yield page
    assert page.faults() == []


@pytest.fixture
def marks(recording):
    return [
        {
            "point": p.tolist(),
            "pixels": {str(n): recorded_pixel(recording[0][n], p).tolist() for n in range(3)},
        }
        for p in CORNERS
    ]


def file_of(path, content, encoding="utf-8"):
    path.write_text(json.dumps(content, indent=1), encoding, newline="\r\n")
    return path


def test_marks_are_made_corrected_and_kept_over_a_reload_and_then_label_the_bag(
    page, recording, folder, tmp_path, monkeypatch
):
    frames, points = recording[0], []
    for corner in CORNERS[:4]:
        points.append(page.pick(corner))
        for key, number in ((Keys.RIGHT, 0), (Keys.LEFT, 1)):
            page.click_at(page.at_pixel(recorded_pixel(frames[number], points[-1])))
            page.press(key)
        assert page.run("return Boolean(frameView.silhouette)") == (len(points) >= 3)  # the outline
    np.testing.assert_allclose(points, CORNERS[:4], atol=0.006)
    good = page.rows
    assert good == [f"tugboat {number}: 2 frames, 0.0 px" for number in (1, 2, 3, 4)]

    page.click_at(page.at_pixel((30, 30)))
    assert ("Point 4 already has a mark" in page.text("#notice"), page.rows) == (True, good)

    # A stray click is named as the worst mark. It is removed, brought back, and dragged to its place.
    page.click("[data-frame='2']")
    right = page.at_pixel(recorded_pixel(frames[2], points[3]))
    page.click_at(right + 40)
    assert "point 4 in frame 2" in page.text("#worst.bad")
    page.press(Keys.DELETE)
    assert page.rows == good
    page.window.refresh()
    assert page.rows == good
    page.press(Keys.CONTROL, "z")
    page.click("#worst.bad")
    page.click_at(right + 40, drag_to=right)
    assert page.rows == [*good[:3], "tugboat 4: 3 frames, 0.0 px"]

    assert list(page.save(tmp_path)) == ["tugboat"]
    assert f"{OTHER}: not marked" in page.text("#saved")
    monkeypatch.chdir(tmp_path)
    assert main(shlex.split(page.text("#command"))[1:]) == 0
    for found, frame in zip(
        open_data(folder / "run; $(1)", DatasetOptions({"tugboat": 1})), frames, strict=True
    ):
        angle, distance = Pose.from_matrix(found.labels[0].pose).gap_to(frame.poses_of(1).at(0), np.zeros(3))
        assert (angle < np.radians(0.05), distance < 1e-4) == (True, True)


def test_the_page_and_the_command_name_the_same_worst_mark(page, marks, tmp_path, capsys):
    wrong = json.loads(json.dumps(marks))
    wrong[2]["pixels"]["1"][0] += 25
    content = {"tugboat": marks, OTHER: wrong}
    assert "Loaded" in page.load(file_of(tmp_path / "earlier.json", content, "utf-16"))
    assert page.texts("#object option") == ["tugboat: ready", f"{OTHER}: unfinished"]
    page.click("#object option:last-child")
    assert page.rows[2].startswith(f"{OTHER} 3:")
    error = float(re.search(r"point 3 in frame 1, ([\d.]+) px", page.text("#worst.bad"))[1])

    assert page.save(tmp_path) == content
    assert ("not ready" in page.text("#saved h2"), page.find("#command").is_displayed()) == (True, False)
    command = shlex.split(page.find("#command").get_attribute("textContent"))
    assert main([*command[1:], "--marks", str(tmp_path / "marks.json")]) == 1
    said = re.search(rf"{re.escape(OTHER)}: point 3 in frame 1 is (\d+) px", capsys.readouterr().err)
    assert float(said[1]) == pytest.approx(error, abs=0.6)


def test_a_bad_file_or_a_closed_tab_loses_nothing(page, marks, folder, tmp_path):
    marks[0]["pixels"]["77"] = [1, 2]  # in a frame that this page does not show
    content = {"tugboat": marks, "on another page": marks}
    page.load(file_of(tmp_path / "good.json", content, "utf-8-sig"))
    (tmp_path / "cut.json").write_text(json.dumps(content)[:99])
    assert "not JSON" in page.load(tmp_path / "cut.json")
    assert "none of tugboat" in page.load(file_of(tmp_path / "foreign.json", {"duck": marks}))
    short = {"tugboat": [{"point": [0, 0], "pixels": {}}]}
    assert "point 1 of tugboat must be 3 numbers" in page.load(file_of(tmp_path / "short.json", short))
    page.window.get("about:blank")
    assert MarkingPage(page.window, folder / "marks.html").save(tmp_path) == content


def test_a_double_click_an_undo_or_a_load_takes_no_mark_unseen(page, marks, tmp_path):
    page.load(file_of(tmp_path / "first.json", {"tugboat": marks}))
    page.click("#points li:nth-child(3) button")
    box = page.box("#points li:first-child button:last-child")
    for count in (1, 2):
        for kind in ("mousePressed", "mouseReleased"):
            page.mouse(kind, (box["x"] + 9, box["y"] + 9), button="left", clickCount=count)
    assert len(page.rows) == 4
    assert page.text("#points [aria-current=true]").startswith("tugboat 2")  # the same point

    page.press(Keys.DELETE, Keys.RIGHT, Keys.DOWN)
    page.click("#undo")
    assert page.text("#points [aria-current=true]").startswith("tugboat 2: 3 frames")
    assert page.find("#frames [aria-current=true]").get_attribute("data-frame") == "0"

    page.load(file_of(tmp_path / "second.json", {OTHER: marks}))
    assert page.save(tmp_path) == {"tugboat": marks[1:], OTHER: marks}


def test_zooming_keeps_the_place_and_a_pixels_centre_is_at_whole_numbers(page, tmp_path):
    page.pick(CORNERS[2])
    box = page.box("#frame")
    scale = min(box["width"] / 640, box["height"] / 480)
    place = np.round([box["x"] + box["width"] / 2 + 100, box["y"] + box["height"] / 2 - 50])
    expected = (319.5, 239.5) + (place - (box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)) / scale
    page.mouse("mouseWheel", place, deltaX=0, deltaY=-500)
    page.wait_for(lambda: page.run("return frameView.view.zoom") > 3)
    page.press(Keys.RIGHT, Keys.LEFT)
    page.click_at(place)
    np.testing.assert_allclose(page.save(tmp_path)["tugboat"][0]["pixels"]["0"], expected, atol=0.2)
    assert "Point 1 needs marks in two frames" in page.text("#saved")
