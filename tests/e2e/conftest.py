from collections.abc import Generator, Iterator
from contextlib import closing
from pathlib import Path

import pytest

from tests.e2e.image_chart import load_images, new_cluster, uninstall
from tests.e2e.lab import RELEASE, TOOLS, Cluster, install_tools
from tests.e2e.workers import Workers


@pytest.fixture(scope="session")
def tools() -> Path:
    install_tools()
    return TOOLS


@pytest.fixture(scope="session")
def session_cluster(tools: Path) -> Iterator[Cluster]:
    """The one cluster of the run. A fixture that uses it directly calls `reset` when it is done."""
    with new_cluster() as cluster:
        assert cluster.run("kubelet", "--version").startswith(f"Kubernetes v{RELEASE}")
        yield cluster


@pytest.fixture
def cluster(session_cluster: Cluster) -> Iterator[Cluster]:
    yield session_cluster
    session_cluster.reset()


@pytest.fixture
def node(cluster: Cluster) -> Iterator[Cluster]:
    """The cluster with the agent's images, for a test that installs the chart."""
    load_images(cluster)
    yield cluster
    uninstall(cluster)


@pytest.fixture
def workers(cluster: Cluster) -> Iterator[Workers]:
    with closing(Workers(cluster)) as workers:
        yield workers


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Function) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and report.when != "teardown" and (cluster := item.funcargs.get("session_cluster")):
        report.sections.append(("the cluster", cluster.report()))
    return report
