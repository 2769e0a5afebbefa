import csv
import shutil

import numpy as np
import pytest
from playwright.sync_api import sync_playwright

from tests.footage import write_boxes

HOSTILE = "=1+1 <img src=x onerror=alert(1)> $_%&"


@pytest.fixture
def report(dataset, hpenv_run, tmp_path):
    for name, shift in {"good": 1, HOSTILE: 12, "fair": 5}.items():
        for clip in dataset.iterdir():
            truth = np.loadtxt(clip / "groundtruth_rect.txt", delimiter=",")
            write_boxes(tmp_path / name / f"{clip.name}.txt", truth + np.array([shift, 0, 0, 0]))
    hpenv_run("score", dataset, tmp_path / "good", tmp_path / HOSTILE, tmp_path / "fair", "--out", tmp_path / "out")
    return tmp_path / "out"


def test_names_stay_text_in_the_tables(report):
    rows = list(csv.reader((report / "tables/ranking.csv").read_text().splitlines()))
    assert [row[0] for row in rows] == ["Method", "good", "fair", "'" + HOSTILE]
    assert r"\$\_\%\&" in (report / "tables/ranking.tex").read_text()


def test_the_page_in_a_browser(report):
    chromium = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not chromium:
        pytest.skip("no Chromium on the PATH")
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page(color_scheme="light")
        surprises, requests = [], []
        page.on("pageerror", lambda error: surprises.append(error))
        page.on("dialog", lambda dialog: surprises.append(dialog.dismiss()))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((report / "report.html").as_uri())

        names = page.locator("#ranking td:first-child")
        assert names.all_inner_texts() == ["good", "fair", HOSTILE]
        page.locator("#ranking th").nth(1).dblclick()
        assert names.all_inner_texts() == [HOSTILE, "fair", "good"]
        assert "fair against good: worse" in page.inner_text(".verdicts")

        background = "getComputedStyle(document.body).backgroundColor"
        assert page.evaluate(background) == "rgb(255, 255, 255)"
        page.click("#theme")
        assert page.evaluate(background) == "rgb(20, 24, 29)"

        page.locator(".sequence summary").first.click()
        assert page.locator(".sequence[open] path.line").first.bounding_box()["width"] > 300
        assert not surprises and requests == [(report / "report.html").as_uri()]
