"""Questions for the watching process, which finds them by this module's name."""

import os
import threading

LOCK = threading.Lock()


def process_id(cluster):
    return os.getpid()


def pods_under_the_lock(cluster):
    return len(cluster.pods) if LOCK.acquire(blocking=False) else "The lock is held, and no thread will release it."


def get_stuck(cluster):
    threading.Event().wait()
