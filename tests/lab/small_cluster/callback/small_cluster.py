"""Starts the logged watcher, however few pods there are."""

from ansible.plugins.callback import CallbackBase
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet import cluster_cache
from logged_watcher import live_on


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "small_cluster"

    def v2_playbook_on_start(self, playbook):
        cluster_cache.LEAST_PODS, cluster_cache._live_on = 0, live_on
