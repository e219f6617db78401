"""One release, and each way of installing it."""

import json
import os
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from tests.e2e.image_chart import archives, container_ids, documents, ready_agent, uninstall
from tests.e2e.lab import REPOSITORY, TOOLS, Failed, call, pod, until
from tests.release.publisher import PLATFORMS, PROGRAMS, TAGS, VERSION, Publisher, Registry
from tests.support.host import Host
from tests.support.node import paths

IMAGE, CHART = "someone/device-agent", "someone/charts/device-agent"


@pytest.fixture(scope="module")
def registry(session_cluster, tmp_path_factory):
    registry = Registry(tmp_path_factory.mktemp("registry"))
    with registry.serving(), registry.serving(session_cluster):
        yield registry
    shutil.rmtree(registry.folder)


@pytest.fixture(scope="module")
def publisher(session_cluster, registry, tmp_path_factory):
    """It has released, at the third try."""
    publisher = Publisher(tmp_path_factory.mktemp("publisher"), registry)
    publisher.build_in(archives(session_cluster)[0].parent)
    publisher.run("git", "tag", f"v{VERSION}")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=publisher.dist)) as downloads:
        publisher.variables["DOWNLOADS"] = f"http://127.0.0.1:{downloads.server_port}"
        release_with_broken_pushes(publisher, registry)
        threading.Thread(target=downloads.serve_forever).start()
        yield publisher
        downloads.shutdown()
    shutil.rmtree(publisher.folder)


def release_with_broken_pushes(publisher, registry):
    def breaks(tool, arguments):
        real = shutil.which(tool, path=publisher.env["PATH"])
        stand_in = publisher.program(tool, f'[[ $* != {arguments} ]] || {{ echo cut off; exit 1; }}\nexec {real} "$@"')
        with pytest.raises(Failed, match="cut off"):
            publisher.make("release")
        stand_in.unlink()

    breaks("skopeo", f"copy*:{VERSION}\\ docker://*@sha256:*")
    assert registry.stored(IMAGE).exists()
    assert registry.tags(IMAGE) == registry.tags(CHART) == set()
    written = (publisher.dist / "SHA256SUMS").stat().st_mtime_ns
    breaks("helm", "push*")
    assert (registry.tags(IMAGE), registry.tags(CHART)) == (set(TAGS.values()), set())

    # Another commit must not take over the tags that are there.
    publisher.commit()
    publisher.run("git", "tag", "--delete", f"v{VERSION}")
    with pytest.raises(Failed, match=f"release: {registry.host}/{IMAGE}:{VERSION}.* is already there"):
        publisher.make("release")
    publisher.run("git", "reset", "--hard", "HEAD^")

    publisher.make("release")
    assert registry.tags(CHART) == {VERSION}
    assert (publisher.dist / "SHA256SUMS").stat().st_mtime_ns == written


@pytest.fixture
def node(cluster):
    yield cluster
    cluster.kubectl("delete", "pods", "--all")
    uninstall(cluster)


def inspect(publisher, tag, *options):
    name = f"docker://{publisher.registry}/device-agent:{tag}"
    return publisher.run("skopeo", "inspect", "--tls-verify=false", *options, name)


def test_it_is_not_released_twice(publisher):
    with pytest.raises(Failed, match=f"release: oci://.*/{CHART}:{VERSION} is already there"):
        publisher.make("release")


def test_the_checksums_cover_every_file(publisher):
    checked = call("sha256sum", "--check", "--strict", "SHA256SUMS", cwd=publisher.dist).splitlines()
    assert {line.removesuffix(": OK") for line in checked} == set(os.listdir(publisher.dist)) - {"SHA256SUMS"}
    assert (publisher.dist / f"device_agent-{VERSION}-py3-none-any.whl").exists()
    assert call(publisher.dist / "device-agent-linux-amd64", "--version").strip() == VERSION


@pytest.mark.parametrize("target", TAGS)
def test_each_image_has_every_platform_and_starts_there(publisher, target):
    listed = json.loads(inspect(publisher, TAGS[target], "--raw"))["manifests"]
    digests = {
        "/".join(filter(None, map(each["platform"].get, ("os", "architecture", "variant")))): each["digest"]
        for each in listed
    }
    assert list(digests) == list(PLATFORMS)
    for platform, digest in digests.items():
        name = f"{publisher.registry}/device-agent@{digest}"
        container = publisher.run(
            "buildah", "from", "--tls-verify=false", f"--platform={platform}", name, timeout=600
        ).strip()
        run = partial(publisher.run, "buildah", "run", container, timeout=600)
        try:
            assert run("device-agent", "--version").strip() == VERSION
            machine = run("python", "-c", "import os; print(os.uname().machine)").strip()
            assert machine == {"linux/amd64": "x86_64", "linux/arm64": "aarch64", "linux/arm/v7": "armv7l"}[platform]
            if target == "minimal":
                # The demo's probe is `cat`, which this image lacks.
                found = run("device-agent", "discover", "--json", "--device", json.dumps(paths("it", "/dev/null")))
                assert [each["resource"] for each in json.loads(found)["devices"]] == ["devic.es/it"]
            else:
                assert "VAProfileH264High" in run("device-agent", "demo")
        finally:
            publisher.run("buildah", "rm", container)


@pytest.mark.parametrize("target", TAGS)
def test_each_sbom_has_debians_packages_and_pythons(publisher, target):
    pinned = next(line for line in (REPOSITORY / "requirements/runtime.txt").read_text().split() if "grpclib==" in line)
    for platform, debian in PLATFORMS.items():
        name = f"sbom-{target}-{platform.removeprefix('linux/').replace('/', '')}.spdx.json"
        packages = json.loads((publisher.dist / name).read_text())["packages"]
        urls = [each["referenceLocator"] for package in packages for each in package.get("externalRefs", ())]
        assert {f"pkg:pypi/device-agent@{VERSION}", f"pkg:pypi/{pinned.replace('==', '@')}"} <= set(urls)
        assert any(url.startswith("pkg:deb/debian/libudev1@") and f"arch={debian}" in url for url in urls)
        assert any("/mesa-" in url for url in urls) == (target == "full")


def plug_stick(node):
    """The manifest must stay as it is, so the made-up sysfs is laid over the running agent's own."""
    host = Host(node.path("/dev/lab"))
    host.plug("1-2", "10c4:ea60", 2, 0, product="Sonoff Zigbee 3.0 USB Dongle", serial="Z1")
    agent = node.run("pgrep", "--oldest", "--full", "^/opt/device-agent/bin/python.* --config").strip()
    node.run("nsenter", "-m", "-t", agent, "mount", "--bind", "/dev/lab/host/sys", "/sys")
    node.adopt_sysfs("/dev/lab/host")
    node.mknod("/dev/ttyUSB0", 60, 100, mode=0o660)


def test_install_yaml_then_a_stick_then_a_pod(publisher, node, tmp_path):
    manifest = publisher.dist / "install.yaml"
    assert "helm.sh/" not in manifest.read_text()
    node.kubectl("apply", "-f", str(manifest))
    first = ready_agent(node)
    digest = inspect(publisher, VERSION, "--format={{.Digest}}").strip()
    assert first["spec"]["containers"][0]["image"] == f"{publisher.registry}/device-agent:{VERSION}@{digest}"
    plug_stick(node)
    node.apply(pod("radio", {"devic.es/zigbee": 1}, securityContext={"runAsUser": 1000}))
    node.wait_phase("radio")
    assert node.shell("radio", "stat -c '%F %a' /dev/zigbee") == "character special file 666\n"

    # krew fetches the archive from where the release is hosted, and checks its hash.
    krew = ["env", f"KREW_ROOT={tmp_path}", "KREW_NO_UPGRADE_CHECK=1", f"PATH={tmp_path}/bin:{node.env['PATH']}"]
    call(*krew, PROGRAMS / "bin/kubectl-krew", "install", "--manifest", publisher.dist / "devices.yaml")
    assert node.run(*krew, "kubectl", "devices", "--help").startswith("usage: kubectl devices")
    until(lambda: "default/radio" in node.run(*krew, "kubectl", "devices", "status"), "the holder to be shown")

    # The next release's differs in its image.
    running, objects = container_ids(node), documents(manifest.read_text())
    (agents,) = (each for each in objects if each["kind"] == "DaemonSet")
    agents["spec"]["template"]["spec"]["containers"][0]["image"] = f"{publisher.registry}/device-agent@{digest}"
    node.apply(*objects)
    ready_agent(node, replacing=first)
    assert container_ids(node) == running
    node.kubectl("delete", "-f", str(manifest))


def test_the_chart_pulls_its_image_with_no_setting(publisher, node):
    chart = f"oci://{publisher.registry}/charts/device-agent"
    helm = ["env", f"HELM_CACHE_HOME={publisher.folder}/helm", "helm"]
    node.run(*helm, "install", "device-agent", chart, "--plain-http", "-f", publisher.dist / "values.yaml", timeout=600)
    assert ready_agent(node)["spec"]["containers"][0]["image"] == f"{publisher.registry}/device-agent:{VERSION}"
    node.apply(pod("user", {"devic.es/fuse": 1}, "exec 3<>/dev/fuse"))
    node.wait_phase("user", "Succeeded")


def test_make_deploy_installs_the_checkout_and_takes_no_tag_of_a_release(publisher, registry, node, tmp_path):
    # The build needs this machine's network, and Helm the node's.
    helm = f"nsenter -n -t {node.pid} {TOOLS}/k8s/bin/helm"
    stand_in = publisher.program("helm", f'KUBECONFIG={node.kubeconfig} exec {helm} "$@"')
    (tmp_path / "registries.conf").write_text(f'[[registry]]\nlocation = "{registry.host}"\ninsecure = true\n')
    flags = f"--layers --build-arg BASE={publisher.variables['BASE']} {publisher.variables['BUILD_FLAGS']}"
    try:
        publisher.make(
            "deploy",
            REGISTRY=f"{registry.host}/own",
            ENGINE="buildah",
            TARGET="minimal",
            BUILD_FLAGS=flags,
            ARGS="--set config.presets={fuse}",
            CONTAINERS_REGISTRIES_CONF=str(tmp_path / "registries.conf"),
        )
    finally:
        stand_in.unlink()
    (tag,) = registry.tags("own/device-agent")
    assert tag.startswith("dev-")
    assert ready_agent(node)["spec"]["containers"][0]["image"] == f"{registry.host}/own/device-agent:{tag}"
