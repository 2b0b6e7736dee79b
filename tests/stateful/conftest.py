from tests.sequencing.conftest import with_shortcuts  # noqa: F401
