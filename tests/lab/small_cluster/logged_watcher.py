"""Runs in the watching process. It then watches only when a check asks, and each list goes into $LISTS."""

import os

from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._cluster.watched import WatchedList
from ansible_collections.nodeops.cpu_manager.plugins.plugin_utils._fleet import cluster_cache

list_all = WatchedList._list


def list_and_tell(watched):
    list_all(watched)
    with open(os.environ["LISTS"], "a") as log:
        print(os.getpid(), watched._path, file=log)


def live_on(*arguments):
    cluster_cache.REFRESH_SECONDS, WatchedList._list = 3600, list_and_tell
    cluster_cache._live_on(*arguments)
