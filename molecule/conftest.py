"""Gives every scenario's tests the site that it runs in."""

import pytest
import testinfra

from tests.lab.site import Site


@pytest.fixture(scope="session")
def site() -> Site:
    return Site.open()


@pytest.fixture(scope="session")
def host_of(site):
    """Returns the testinfra host of a node, by name: over SSH as the login user, with sudo."""

    def connect(name: str):
        return testinfra.get_host(_address(site, name))

    return connect


@pytest.hookimpl(tryfirst=True)
def pytest_generate_tests(metafunc):
    """A test that takes `host` runs on each of the workers that `lab.yml` names."""
    if "_testinfra_host" in metafunc.fixturenames and not hasattr(metafunc.module, "testinfra_hosts"):
        site = Site.open()
        workers = [node.name for node in site.nodes if "workers" in node.spec.groups]
        metafunc.module.testinfra_hosts = [_address(site, name) for name in workers]


def _address(site: Site, name: str) -> str:
    return f"ssh://{name}?ssh_config={site.directory}/ssh_config&sudo=true&timeout=60&controlpersist=0"
