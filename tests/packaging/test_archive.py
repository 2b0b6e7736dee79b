"""What a user installs. The scenario `awx` runs rollouts from it."""

import json
import os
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
        *("MANIFEST.json", "FILES.json", "CHANGELOG.md", "CONTRIBUTING.md", "COPYING", "README.md", "requirements.txt"),
        *(".ansible-lint", "changelogs", "docs", "examples", "meta", "playbooks", "plugins", "roles"),
    }
    assert not [name for name in names if name.endswith(".pyc")]


def test_a_builders_own_hidden_files_stay_out_of_the_archive(tmp_path):
    source = installs.copy_of_checkout(tmp_path)
    for name in (".env", ".aws", ".agent", ".ansible", ".ansible.cfg", ".ansible_vault", ".ansible-lint.bak"):
        (source / name).write_text("private\n")
    with tarfile.open(installs.build(tmp_path, source)) as opened:
        assert [name for name in opened.getnames() if name.startswith(".")] == [".ansible-lint"]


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
    pages = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/**/*.md"), *CHECKOUT.glob("roles/*/README.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())]
    assert len(links) > len(pages)
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_links_to_a_heading_find_it():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    pages = [*CHECKOUT.glob("[!C]*.md"), CHECKOUT / "CONTRIBUTING.md", *CHECKOUT.glob("docs/**/*.md")]
    links = [(page, *link) for page in pages for link in re.findall(r"\]\(([\w./-]*)#([^)]+)\)", page.read_text())]
    assert len(links) > len(pages)
    assert [(page.name, to, at) for page, to, at in links if at not in anchors(page.parent / to if to else page)] == []


def test_galaxys_importer_accepts_it(tmp_path):
    """Galaxy wants a repository's address, and the project has none yet."""
    source = installs.copy_of_checkout(tmp_path)
    manifest = yaml.safe_load((source / "galaxy.yml").read_text())
    (source / "galaxy.yml").write_text(yaml.safe_dump({**manifest, "repository": "https://example.com/cpu_manager"}))
    archive = installs.build(tmp_path, source)
    programs = CHECKOUT / ".build/importer/bin"
    options = (f"PATH={programs}:{os.environ['PATH']}", f"HOME={tmp_path}")

    printed = installs.run("env", *options, programs / "python", "-m", "galaxy_importer.main", archive, cwd=tmp_path)

    assert "Collection loading complete" in printed
    assert [line for line in printed.splitlines() if line.startswith(("ERROR", "WARNING"))] == []
    result = json.loads((tmp_path / "importer_result.json").read_text())
    documented = {each["content_name"] for each in result["docs_blob"]["contents"] if each["doc_strings"]}
    assert {"kubelet_apply", "pinning_info", "pin_verdict"} <= documented


def test_ansible_builder_finds_the_controllers_requirements(archive, tmp_path):
    collections = installs.install(archive, tmp_path)
    assert "kubernetes>=" in installs.run("ansible-builder", "introspect", collections)


def test_the_changelog_is_generated_and_has_this_version(tmp_path):
    source = installs.copy_of_checkout(tmp_path)
    installs.run("antsibull-changelog", "generate", cwd=source)
    version = yaml.safe_load((source / "galaxy.yml").read_text())["version"]
    assert (source / "CHANGELOG.md").read_text() == (CHECKOUT / "CHANGELOG.md").read_text()
    assert version in yaml.safe_load((source / "changelogs/changelog.yaml").read_text())["releases"]


@pytest.mark.parametrize("package", ["kubernetes", "urllib3"])
def test_a_missing_python_package_gets_the_command_that_installs_it(archive, tmp_path, package):
    collections = installs.install(archive, tmp_path / "collections")
    (tmp_path / f"{package}.py").write_text(f"raise ModuleNotFoundError(name={package!r})\n")
    server = {"name": "own", "cluster": {"server": "https://127.0.0.1:1"}}
    context = {"name": "own", "context": {"cluster": "own", "user": "own"}}
    user = {"name": "own", "user": {"token": "none"}}
    kubeconfig = {"clusters": [server], "contexts": [context], "users": [user], "current-context": "own"}
    task = {
        "nodeops.cpu_manager.capacity_info": {"kubeconfig": kubeconfig, "changes": {"w1": {}}},
        "ignore_errors": True,
    }
    (tmp_path / "play.yml").write_text(yaml.safe_dump([{"hosts": "localhost", "gather_facts": False, "tasks": [task]}]))

    printed = installs.run(
        "env", f"PYTHONPATH={tmp_path}", "ansible-playbook", "play.yml", cwd=tmp_path, collections=collections
    )

    assert re.search(r"python\S* -m pip install (kubernetes|urllib3)", printed) and "Traceback" not in printed
