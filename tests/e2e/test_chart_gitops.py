"""The chart as Argo CD and Flux use it, and what its check knows of the agent's programs."""

import json
import re
from pathlib import Path

import pytest

from tests.e2e.image_chart import CHART, IMAGE, documents, install, load_images, render, uninstall
from tests.e2e.lab import REPOSITORY, Cluster, Failed, Object
from tests.e2e.rendered import GROUPS, IN_A_CLUSTER, config_text, of_kind, pod_spec, run_check

pytestmark = pytest.mark.usefixtures("tools")

WAVE = "argocd.argoproj.io/sync-wave"


@pytest.mark.parametrize(("api", "quotas"), [("networking.gke.io/v1", 1), ("auto.gke.io/v1", 1), ("a.io/v1", 0)])
def test_gke_is_known_without_the_suffix_of_its_version(api: str, quotas: int) -> None:
    assert len(of_kind(render(*IN_A_CLUSTER, f"--api-versions={api}"), "ResourceQuota")) == quotas


def test_without_lookup_a_check_that_needs_secrets_runs_between_the_namespace_and_all_else() -> None:
    objects = render(*IN_A_CLUSTER, image={"repository": "r", "pullSecrets": ["key"]}, createNamespace="new")
    waves = {each["kind"]: each["metadata"].get("annotations", {}).get(WAVE) for each in objects}
    assert {kind: wave for kind, wave in waves.items() if wave} == {"Namespace": "-2", "Job": "-1"}
    (job,) = of_kind(objects, "Job")
    assert (job["metadata"]["namespace"], job["metadata"]["annotations"]["argocd.argoproj.io/hook"]) == ("new", "Sync")
    assert pod_spec(objects, "Job")["imagePullSecrets"] == [{"name": "key"}]


def test_helm_itself_leaves_that_check_out_of_a_first_install(cluster: Cluster) -> None:
    def has_check(secrets: list[str]) -> bool:
        values = {"image": {"repository": IMAGE, "pullSecrets": secrets}, "createNamespace": "new"}
        command = ("helm", "install", "device-agent", CHART, "-f", "-", "--dry-run=server")
        return "kind: Job" in cluster.run(*command, stdin=json.dumps(values))

    assert (has_check([]), has_check(["key"])) == (True, False)


def test_an_image_with_no_vainfo_is_not_installed_for_gpus(cluster: Cluster) -> None:
    load_images(cluster)
    try:
        with pytest.raises(Failed, match=r"the vaapi probe needs vainfo, which this image lacks; .* --target intel"):
            install(cluster, "slim", config={"presets": ["dri"]})
        assert cluster.get("daemonsets", "-A")["items"] == []
        install(cluster, "intel", config={"presets": ["dri"]})
    finally:
        uninstall(cluster)


def test_the_manuals_installs_wait_longer_than_the_check_may_take() -> None:
    manual = (REPOSITORY / "docs/deployment.md").read_text()
    (flux,) = (text for text in re.findall(r"```yaml\n(.*?)```", manual, re.DOTALL) if "HelmRelease" in text)
    (release,) = of_kind(documents(flux), "HelmRelease")
    (for_helm,) = set(re.findall(r"--timeout (\d+m)", manual))
    (job,) = of_kind(render(*IN_A_CLUSTER), "Job")
    for timeout in (release["spec"]["timeout"], for_helm):
        assert int(timeout.removesuffix("m")) * 60 > job["spec"]["activeDeadlineSeconds"]


@pytest.mark.parametrize(
    ("program", "values", "code"),
    [
        ("/probes/own", {}, 1),
        ("/probes/own", {"hostMounts": ["/probes"]}, 0),
        ("/probes/own", {"extraVolumeMounts": [{"name": "a", "mountPath": "/probes"}]}, 0),
        ("/host/bin/own", {"hostRoot": True}, 0),
        ("nvidia-smi", {"runtimeClassName": "nvidia"}, 0),
    ],
)
def test_the_check_fails_for_a_program_that_the_agent_would_lack(
    program: str, values: Object, code: int, tmp_path: Path
) -> None:
    config = {"presets": [], "devices": [{"name": "a", "groups": GROUPS, "probes": [{"command": [program]}]}]}
    objects = render(*IN_A_CLUSTER, config=config, **values)
    result = run_check(objects, config_text(objects), tmp_path)
    assert (result.returncode, "which this image lacks" in result.stderr) == (code, bool(code))
