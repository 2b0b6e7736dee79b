"""What a user installs. The scenario `awx` runs rollouts from it."""

import re
import shutil
import tarfile

import pytest
import yaml

from tests.lab.places import CHECKOUT
from tests.packaging import installs


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    return installs.build(tmp_path_factory.mktemp("archive"))


def test_the_archive_holds_the_collection_and_no_lab_or_tests(archive):
    with tarfile.open(archive) as opened:
        names = opened.getnames()
    assert {name.partition("/")[0] for name in names} == {
        *("MANIFEST.json", "FILES.json", "COPYING", "README.md", "requirements.txt"),
        *("changelogs", "docs", "examples", "meta", "playbooks", "plugins", "roles"),
    }
    assert not [name for name in names if name.endswith(".pyc")]


def test_the_installed_documentation_passes_antsibull(archive, tmp_path):
    collection = installs.collection_in(installs.install(archive, tmp_path))
    command = ("antsibull-docs", "lint-collection-docs", "--plugin-docs", "--validate-collection-refs=self")
    assert installs.run(*command, collection, collections=tmp_path) == ""


def test_ansible_builder_accepts_the_execution_environment(archive, tmp_path):
    definition = shutil.copy(CHECKOUT / "examples/awx/execution-environment.yml", tmp_path)
    shutil.copy(archive, tmp_path)
    installs.run("ansible-builder", "create", "--file", definition, "--output-filename=Containerfile", cwd=tmp_path)
    (wanted,) = yaml.safe_load((tmp_path / "context/_build/requirements.yml").read_text())["collections"]
    assert wanted["name"] == archive.name and (tmp_path / "context/_build/archives" / archive.name).exists()
    assert "COPY _build/archives/" in (tmp_path / "context/Containerfile").read_text()


def test_links_in_the_manual_lead_somewhere():
    pages = [CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("roles/*/README.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert len(links) > len(pages)
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []
