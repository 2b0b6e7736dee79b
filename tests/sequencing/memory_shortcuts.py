"""Spares runs in memory the work that has no bearing on the order of steps, and that other tests cover."""

import contextlib
import importlib
import pickle
from concurrent.futures import Executor, Future
from unittest import mock

_PRODUCT = "ansible_collections.nodeops.cpu_manager.plugins.plugin_utils"


class _OneAfterAnother(Executor):
    """Also makes the order of requests repeatable."""

    def __init__(self, workers):
        pass

    def submit(self, call, *arguments):
        future = Future()
        try:
            future.set_result(call(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future


class _Never(_OneAfterAnother):
    """For ticks beside long work: the clock in memory stands still meanwhile."""

    def submit(self, call):
        return super().submit(lambda: None)


def _remembering(pure_function):
    results = {}

    def call(*arguments):
        key = pickle.dumps(arguments)
        if key not in results:
            results[key] = pure_function(*arguments)
        return results[key]

    return call


_REPLACEMENTS = {
    ("_report.files", "render_html"): lambda real: lambda report: "",
    ("_cluster.client", "ThreadPoolExecutor"): lambda real: _OneAfterAnother,
    ("_cluster.waiting", "ThreadPoolExecutor"): lambda real: _Never,
    ("_planning.findings", "_MOST_TRIALS"): lambda real: 3,
    ("_fleet.context", "read_variables"): _remembering,
    ("_node.reading", "predict_start"): _remembering,
}


@contextlib.contextmanager
def shortcuts():
    with contextlib.ExitStack() as stack:
        stack.enter_context(mock.patch("os.fsync", lambda descriptor: None))
        for (module_name, name), replace in _REPLACEMENTS.items():
            module = importlib.import_module(f"{_PRODUCT}.{module_name}")
            stack.enter_context(mock.patch.object(module, name, replace(getattr(module, name))))
        yield
