"""The page of `explain` as headless Chromium lays it out. A page of our own frames it, and measures."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.html import render_html

from tests.unit.explain.reports import large_node_report, report_saying
from tests.unit.report.test_text_stays_text import TEXTS

OFFLINE = ["--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"]
FRAME = """<iframe src="page.html" style="width: WIDTHpx; height: 900px" onload="measure(this.contentWindow)"></iframe>
<pre></pre>
<script>
function measure(view) {
  const page = view.document, all = (within, selector) => [...within.querySelectorAll(selector)];
  const numbers = (card, selector) => all(card, ".map " + selector).map(box => +box.textContent).sort((a, b) => a - b);
  const colour = (card, selector) => view.getComputedStyle(card.querySelector(selector)).backgroundColor;
  const cards = all(page, "#pods > details").map(card => {
    const edge = card.getBoundingClientRect(), boxes = all(card, ".map i").map(box => box.getBoundingClientRect());
    return [card.querySelector("strong").textContent, {
      inside: boxes.filter(box => box.width > 0 && box.left >= edge.left && box.right <= edge.right).length,
      places: new Set(boxes.map(box => `${box.left},${box.top}`)).size,
      clipped: all(card, ".map i").filter(box => box.scrollWidth > box.clientWidth).length,
      own: numbers(card, ".own"), busy: numbers(card, ".busy"), stray: numbers(card, ".stray"),
      colours: all(card, ".map .own").length ? [".own", "[data-pod]:not(.own)"].map(own => colour(card, own)) : [],
    }];
  });
  document.querySelector("pre").textContent = JSON.stringify({
    cards: Object.fromEntries(cards),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    tags: all(page, "*").map(element => element.tagName + element.attributes.length),
    title: page.title,
  });
}
</script>
"""


def measured(report, directory, width=1280):
    browser = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert browser, "Install Chromium (Debian: chromium), or give its path in CHROMIUM."
    (directory / "page.html").write_text(render_html(report))
    (directory / "frame.html").write_text(FRAME.replace("WIDTH", str(width)))
    options = ["--headless", "--disable-gpu", "--no-first-run", "--allow-file-access-from-files", *OFFLINE]
    options += ["--no-sandbox"] * (os.geteuid() == 0)  # it does not start as root otherwise
    command = [
        browser,
        *options,
        f"--user-data-dir={directory}/profile",
        "--dump-dom",
        f"file://{directory}/frame.html",
    ]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=120).stdout
    return json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom)[1]))


@pytest.mark.parametrize("width", [400, 1280])
def test_each_of_256_cpus_is_drawn_whole_with_its_marks(tmp_path, width):
    page = measured(large_node_report(), tmp_path, width)
    assert page["overflow"] == 0 and len(page["cards"]) == 4
    for card in page["cards"].values():
        assert (card["inside"], card["places"], card["clipped"]) == (256, 256, 0)
    db = page["cards"]["shop/db"]
    assert db["own"] == [*range(64, 80), *range(192, 208)] and db["busy"] == list(range(64, 72))
    assert len(set(db["colours"])) == 2
    assert page["cards"]["shop/stray"]["stray"] == [21, 22, 149, 150]


def test_names_from_the_cluster_stay_text(tmp_path):
    text = "".join(TEXTS)
    plain, page = measured(report_saying("plain"), tmp_path), measured(report_saying(text), tmp_path)
    assert (page["tags"], page["title"], page["overflow"]) == (plain["tags"], plain["title"], 0)
    assert f"shop{text}/db" in page["cards"]
