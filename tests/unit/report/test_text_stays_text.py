import json
from pathlib import Path

import pytest
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.files import write_report
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.model import Report
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._report.terminal import render_text
from hypothesis import given
from hypothesis import strategies as st

from tests.unit.report.fleets import report_saying
from tests.unit.report.page import Page

PLAIN = "placeholder"
CONTROLS = "p\x1b[2J\x07\r\nERROR\u202e\udc80"
CONTROLS_SPELLED = r"p\x1b[2J\x07\r\nERROR\u202e\udc80"
TEXTS = [
    "{{ 7*7 }}",
    "{% if true %}x{% endif %}",
    "$(id); `id` | cat > x && echo '$HOME' \\ %s {0}",
    "<script>document.title = 1</script>",
    '"><img src=x> &amp; </style><!--',
    "' title='x",
]
SHOWN_AS = [*((text, text) for text in TEXTS), (CONTROLS, CONTROLS_SPELLED)]


@pytest.mark.parametrize(("text", "shown"), SHOWN_AS, ids=ascii)
def test_in_the_terminal(text, shown):
    expected = render_text(report_saying(PLAIN)).replace(PLAIN, shown)
    assert render_text(report_saying(text)).split() == expected.split()


@pytest.mark.parametrize(("text", "shown"), SHOWN_AS, ids=ascii)
def test_on_the_page(text, shown):
    plain, page = Page(report_saying(PLAIN)), Page(report_saying(text))
    assert page.shape() == plain.shape()
    assert page.texts == [found.replace(PLAIN, shown) for found in plain.texts]
    assert page.values_of("title") == [title.replace(PLAIN, shown) for title in plain.values_of("title")]


@pytest.mark.parametrize("text", [*TEXTS, CONTROLS, "../up"], ids=ascii)
def test_in_the_files(text, tmp_path):
    path = Path(write_report(report_saying(text), tmp_path)["json"])
    assert path.parent == tmp_path
    assert Report.from_dict(json.loads(path.read_text())) == report_saying(text)


@given(st.text(st.characters(), min_size=1))
def test_no_text_adds_a_line_or_a_control_character(text):
    lines = render_text(report_saying(text)).split("\n")
    assert len(lines) == len(render_text(report_saying(PLAIN)).split("\n"))
    assert all(line.isprintable() for line in lines)
