"""A pytest plugin that writes a line of JSON for each report at once, so that a crash loses none.

It runs in the tests' interpreter, which may be old.
"""

import json


def pytest_addoption(parser):
    parser.addoption("--outcomes-file")


def pytest_configure(config):
    # An xdist worker's reports reach the main process too.
    if not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Recorder(config.getoption("outcomes_file")))


class _Recorder:
    def __init__(self, path):
        self.file = open(path, "w", buffering=1, encoding="utf-8")  # noqa: PTH123, SIM115

    def pytest_collectreport(self, report):
        if report.failed:
            self.file.write(json.dumps([report.nodeid, True, None]) + "\n")

    def pytest_runtest_logreport(self, report):
        self.file.write(json.dumps([report.nodeid, report.failed, report.duration]) + "\n")

    def pytest_unconfigure(self):
        self.file.close()
