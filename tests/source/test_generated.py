from collections import Counter

from tools import generate


def test_generated_files_are_current():
    stale = [str(path) for path, text in generate.generated().items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `make generate`"


def test_each_finding_code_is_declared_once():
    assert [name for name, count in Counter(code.name for code in generate.codes()).items() if count > 1] == []
