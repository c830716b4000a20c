"""Chromium, headless, with a page of 1280×800."""

import os
import shutil
from contextlib import contextmanager

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

_OPTIONS = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-dev-shm-usage",
    "--disable-sync",
]


@contextmanager
def chromium():
    browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (browser and driver):
        pytest.skip("chromium or its chromedriver is not on the PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
    for option in _OPTIONS + ["--no-sandbox"] * (os.geteuid() == 0):  # It does not start as root otherwise.
        options.add_argument(option)
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as window:
        size = {"width": 1280, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        window.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", size)
        yield window


class Page:
    """One open file, used as a person would: by the mouse and the keyboard."""

    def __init__(self, window, path):
        self.window, self.run = window, window.execute_script
        window.get_log("browser")
        window.get(path.as_uri())

    def find(self, selector):
        return self.window.find_element("css selector", selector)

    def text(self, selector):
        return self.find(selector).text

    def texts(self, selector):
        return [each.text for each in self.window.find_elements("css selector", selector)]

    def box(self, selector):
        return self.run("return arguments[0].getBoundingClientRect()", self.find(selector))

    def mouse(self, kind, place, **more):
        event = {"type": kind, "x": float(place[0]), "y": float(place[1]), **more}
        self.window.execute_cdp_cmd("Input.dispatchMouseEvent", event)

    def click_at(self, place, drag_to=None):
        button = {"button": "left", "clickCount": 1}
        self.mouse("mousePressed", place, **button)
        if drag_to is not None:
            self.mouse("mouseMoved", drag_to, **button)
        self.mouse("mouseReleased", place if drag_to is None else drag_to, **button)

    def click(self, selector):
        self.find(selector).click()

    def press(self, *keys):
        self.window.switch_to.active_element.send_keys(*keys)

    def wait_for(self, condition):
        return WebDriverWait(self.window, 60, poll_frequency=0.05).until(lambda _: condition())

    def faults(self):
        """Script errors, and whatever the page tried to fetch or its own policy refused."""
        fetched = self.run("return performance.getEntriesByType('resource').map(each => each.name)")
        return fetched + [each["message"] for each in self.window.get_log("browser")]
