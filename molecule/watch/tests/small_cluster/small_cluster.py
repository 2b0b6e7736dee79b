"""Has a small cluster watched as a large one is, and only when a check asks. Each list goes into $LISTS."""

import os

from ansible.plugins.callback import CallbackBase
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.watched import WatchedList
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet import cluster_cache

list_all = WatchedList._list


def list_and_tell(watched):
    list_all(watched)
    with open(os.environ["LISTS"], "a") as log:
        print(os.getpid(), watched._path, file=log)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "small_cluster"

    def v2_playbook_on_start(self, playbook):
        cluster_cache.LEAST_PODS, cluster_cache.REFRESH_SECONDS = 0, 3600
        WatchedList._list = list_and_tell
