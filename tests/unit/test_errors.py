from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import BAD_INPUT, Refused


def test_a_refusal_says_a_repeated_remedy_once_and_keeps_each_reasons_node():
    refusal = Refused([BAD_INPUT.finding("A.", "Fix it.", "w2"), BAD_INPUT.finding("B.", "Fix it.")])
    assert str(refusal) == "A. B. Fix it."
    assert [finding.node for finding in refusal.findings("w1")] == ["w2", "w1"]
