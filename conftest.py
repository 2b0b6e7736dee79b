"""Makes the checkout importable as `ansible_collections.nodeops.cpu_manager`, and property tests repeatable."""

from pathlib import Path

from ansible.plugins.loader import init_plugin_loader
from hypothesis import settings

init_plugin_loader([str(Path(__file__).parent / ".build" / "collections")])

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
