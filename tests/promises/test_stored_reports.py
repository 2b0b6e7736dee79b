import pytest

from tests.promises import internals


def part_of(today, stored):
    """What `today` holds under the keys that `stored` has. A release may add others."""
    if isinstance(today, dict) and isinstance(stored, dict):
        return {key: part_of(value, stored[key]) for key, value in today.items() if key in stored}
    if isinstance(today, list) and isinstance(stored, list):
        return [part_of(*pair) for pair in zip(today, stored, strict=True)]
    return today


@pytest.mark.parametrize("name", ["report_audit", "report_refused", "report_rollout"])
def test_a_report_opens_whole_and_is_written_the_same(recorded, name):
    stored = recorded(name)

    written, text, page = internals.reopened_report(stored)

    assert part_of(written, stored) == stored
    for word in [stored["nodes"][0]["status"], *(finding["code"] for finding in stored["findings"])]:
        assert word in text and word in page
