import copy
import json

import pytest
import yaml
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._common.errors import CpuManagerError
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats import yaml_parser
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._formats.documents import (
    REMOVE,
    edit_document,
    load_document,
)
from hypothesis import given, settings
from hypothesis import strategies as st


@pytest.fixture(params=["CSafeLoader", "SafeLoader"])
def either_parser(request, monkeypatch):
    if not hasattr(yaml, request.param):
        pytest.skip("PyYAML was built without libyaml")
    monkeypatch.setattr(yaml_parser, "LOADER", getattr(yaml, request.param))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", None),
        ("# nothing\n---\n", None),
        ("a: 1\na: 2\n", {"a": 2}),
        ('{"a": 1, "a": "\\ud83d\\ude00"}', {"a": "\U0001f600"}),
        ("[y, No, on, 'yes', ~, None]", [True, False, True, "yes", None, "None"]),
        (
            "[010, 0x10, 1_000, 1e3, 1:30, 2024-01-01, 0-3, !!str 1]",
            [8, 16, 1000, 1e3, "1:30", "2024-01-01", "0-3", "1"],
        ),
        ("1: a\nyes: b\n", {"1": "a", "true": "b"}),
        ("a: 1\n---\na: 2\n", {"a": 1}),
        ("- &x {a: 1}\n- {a: 2, <<: *x}\n- {<<: *x, a: 2}\n", [{"a": 1}, {"a": 1}, {"a": 2}]),
        ("<<: [{a: 1}, {a: 2, b: 2}]\n", {"a": 1, "b": 2}),
        ("a: caf\udce9\n", {"a": "caf\udce9"}),
    ],
)
def test_reads_as_go_does(either_parser, text, expected):
    assert load_document(text, "f") == expected


EDITS = [
    # Scalars keep their quotes and comments.
    ("a: 'x'  # c\nb: 1\n", {"a": "z"}, "a: 'z'  # c\nb: 1\n"),
    ("a:   # c\n", {"a": "0"}, 'a: "0"   # c\n'),
    ("a: x\n", {"a": "no"}, 'a: "no"\n'),
    ("a: 1\n", {"a": True}, "a: true\n"),
    ("a: >-\n  x\n  z\n\nb: 1\n", {"a": "v"}, "a: v\n\nb: 1\n"),
    # Parents.
    ("a:\nb: 1\n", {"a.k": "v"}, "a:\n  k: v\nb: 1\n"),
    ("a: null # c\n", {"a.k": "v"}, "a: # c\n  k: v\n"),
    ("a: {}\nb:\n    c: 1\n", {"a.k.l": "v"}, "a:\n    k:\n        l: v\nb:\n    c: 1\n"),
    ("a:\n  k: v\n  # c\nb: 1\n", {"a.k": REMOVE}, "a: {}\n  # c\nb: 1\n"),
    ("---\n", {"a": 1}, "---\na: 1\n"),
    ("a: 1\n...\n", {"b": 1}, "a: 1\nb: 1\n...\n"),
    ("a: 1\n---\nb: 2\n", {"b": 1}, "a: 1\nb: 1\n---\nb: 2\n"),
    ("a: 1\r", {"b": 1}, "a: 1\rb: 1\r"),
    # A `|` text keeps its final newlines, or its lack of one.
    ("a: |\n  x", {"b": 1}, "b: 1\na: |\n  x"),
    ("a: |+\n  x\n\n", {"b": 1}, "a: |+\n  x\n\nb: 1\n"),
    ("a: |\n  x\nb: 1", {"b": REMOVE}, "a: |\n  x\n"),
    # Brackets.
    ("a: {b: 1}\n", {"a.c": "0,1"}, 'a: {b: 1, c: "0,1"}\n'),
    ("a: { b: 1, c: 2 }\n", {"a.c": REMOVE}, "a: { b: 1 }\n"),
    ("a: {b: 1, c: 2}\n", {"a.b": REMOVE}, "a: {c: 2}\n"),
    ("a: {\n  b: 1  # c\n}\n", {"a.d": 2}, "a: {\n  b: 1,  # c\n  d: 2\n}\n"),
    ("a: {b, c: }\n", {"a.b": 1, "a.c": 2}, "a: {b: 1, c: 2 }\n"),
    # Lists change item by item.
    ("a:\n- x # 1\n- z # 2\n- w\n", {"a": ["x", "w", "v"]}, "a:\n- x # 1\n- w\n- v\n"),
    ("a:\n- x\nb: 1\n", {"a": []}, "a: []\nb: 1\n"),
    ("a:\n- b: 1\n  c: 2\n", {"a": [{"c": 3}]}, "a:\n- c: 3\n"),
    # Duplicates.
    ("a: 1\nb: 1\na: 2\na: 3\n", {"a": 4}, "b: 1\na: 4\n"),
    ("a: 1\nb: 1\na: 2\n", {"a": REMOVE}, "b: 1\n"),
    ("a: {x: 1}\na: {z: 1}\n", {"a.w": 1}, "a: {z: 1, w: 1}\n"),
    ("a: 1\na: 2\n", {"a": 2}, "a: 1\na: 2\n"),
    # The other user of an anchor does not change.
    ("a: &s\n  k: 1\nb: *s\n", {"b.l": 2}, "a: &s\n  k: 1\nb:\n  <<: *s\n  l: 2\n"),
    ("a: &s\n  k: 1\nb: *s\n", {"b.k": 2}, "a: &s\n  k: 1\nb:\n  k: 2\n"),
    ("a: &s\n  k: 010\nb: *s\nc: *s\n", {"a.l": 2}, "a:\n  k: 010\n  l: 2\nb: &s {k: 010}\nc: *s\n"),
    ("a: &s x\nb: *s\n", {"a": REMOVE}, "b: &s x\n"),
    ("a: &unused x\n", {"a": "z"}, "a: &unused z\n"),
    ("a: &s {k: 1, l: 1}\nb:\n  <<: *s\n", {"b.k": 2}, "a: &s {k: 1, l: 1}\nb:\n  <<: *s\n  k: 2\n"),
    ("a: &s {k: 1, l: 1}\nb:\n  <<: *s\n", {"b.k": REMOVE}, "a: &s {k: 1, l: 1}\nb:\n  <<: {l: 1}\n"),
    ("a: &s {k: 1}\nb:\n  k: 5\n  <<: *s\n", {"b.k": 2}, "a: &s {k: 1}\nb:\n  <<: *s\n  k: 2\n"),
    # JSON.
    ('{"a":1}', {"b.c": "x"}, '{"a":1,"b":{"c":"x"}}'),
    ('{\n\t"a": {}\n}\n', {"a.b": "x"}, '{\n\t"a": {\n\t\t"b": "x"\n\t}\n}\n'),
    ('{\n  "a": 1,\n  "b": 2\n}\n', {"b": REMOVE}, '{\n  "a": 1\n}\n'),
    ('{\n  "a": 1,\n}\n', {"b": "x"}, '{\n  "a": 1,\n  "b": "x",\n}\n'),
    ("{}", {"a": "x"}, '{\n  "a": "x"\n}'),
]


@pytest.mark.parametrize(("text", "changes", "expected"), EDITS)
def test_edit(either_parser, text, changes, expected):
    assert edit_document(text, "f", {tuple(keys.split(".")): value for keys, value in changes.items()}) == expected


def test_a_parent_that_is_not_a_map_is_not_overwritten():
    with pytest.raises(CpuManagerError, match="f, line 2: b must be a map"):
        edit_document("a: 1\nb: [secret]\n", "f", {("b", "c"): 1})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: 1\nb: secret: x\n", "line 2: not valid YAML: a colon"),
        ("a: 1\nb: 'secret\n\n", "line 2: not valid YAML: a quote is never closed"),
        ("a:\n\tb: secret\n", "line 2: not valid YAML: a tab"),
        ("a: 1\nb:secret\nc: 1\n", "line 2: not valid YAML: a key lacks its colon"),
        ("a: *secret\n", "line 1: an alias has no anchor"),
        ("a: &secret [*secret]\n", "line 1: an alias is inside its own anchor"),
        ("a: 1\nb: {{ secret }}\n", "line 2: a map or list is used as a key"),
        ("a: 1\nb: \x1bsecret\n", "line 2: YAML does not allow the character U\\+001B"),
        ("a:\u00a0secret\nb: 1\n", "line 1: not valid YAML: U\\+00A0 NO-BREAK SPACE"),
        ("```yaml\na: secret\n```\n", "line 1: not valid YAML: a Markdown code fence"),
        ('// secret\n{\n"a": 1}\n', "line 1: not valid YAML: JSON has no comments"),
        ("<<: secret\n", "line 1: `<<` merges"),
        (" a: 1\nb: secret\n", "line 1: this line is indented more"),
    ],
)
def test_an_error_gives_the_line_and_never_its_content(either_parser, text, message):
    with pytest.raises(CpuManagerError, match=f"^f, {message}") as raised:
        load_document(text, "f")
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * (4 * 1024 * 1024 + 1), "longer than"),
        ("[" * 100_000, "nested more than 100"),
        ("a: " + "[" * 100_000, "nested more than 100"),
        ("a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200)), "nested more than 100"),
        (
            "a0: &a0 1\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60)),
            "100 values for each one",
        ),
    ],
    ids=["size", "json nesting", "yaml nesting", "nesting through aliases", "alias bomb"],
)
def test_limits(text, message):
    with pytest.raises(CpuManagerError, match=message) as raised:
        load_document(text, "f")
    assert raised.value.code.name == "file_over_limit"


def test_a_cluster_of_a_thousand_nodes_is_within_the_limits():
    text = "base: &base {user: rke, role: [worker]}\nnodes:\n" + "- address: a\n  <<: *base\n" * 1000
    assert edit_document(text, "f", {("b",): 1}) == text + "b: 1\n"


names = st.sampled_from("abcd")
scalars = st.sampled_from([None, True, 0, 1.5, "", "x", "0", "no", "a: b", "#", "a,b", "é", "two\nlines\n", "it's"])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(names, inner), max_leaves=8)


@st.composite
def documents(draw):
    """PyYAML writes an anchor and aliases for the values that are used twice."""
    shared = st.sampled_from(draw(st.lists(values, min_size=1, max_size=2)))
    data = draw(st.dictionaries(names, values | shared | st.dictionaries(names, shared), min_size=1))
    if draw(st.integers(0, 3)) == 0:
        return json.dumps(data, indent=draw(st.sampled_from([None, 2, "\t"])))
    return yaml.safe_dump(
        data,
        default_flow_style=draw(st.sampled_from([False, None, True])),
        indent=draw(st.sampled_from([2, 4])),
        width=draw(st.sampled_from([12, 80])),
        line_break=draw(st.sampled_from(["\n", "\r\n"])),
        explicit_start=draw(st.booleans()),
    )


@settings(max_examples=200)
@given(documents(), st.lists(names, min_size=1, max_size=3), values | st.just(REMOVE))
def test_another_reader_sees_only_the_intended_change(text, keys, value):
    read = json.loads if text.startswith("{") and text.endswith("}") else yaml.safe_load
    expected = parent = json.loads(json.dumps(read(text)))
    for depth, key in enumerate(keys, 1):
        if depth == len(keys) or not isinstance(parent.get(key), dict):
            keys = keys[:depth]
            break
        parent = parent[key]
    if value is REMOVE:
        parent.pop(keys[-1], None)
    else:
        parent[keys[-1]] = copy.deepcopy(value)

    edited = edit_document(text, "f", {tuple(keys): value})

    assert (read(edited) or {}) == expected
    assert edit_document(edited, "f", {tuple(keys): value}) == edited
