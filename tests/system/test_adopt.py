"""`adopt` and `names` as commands, against a real agent's answers."""

import json
import shlex

import pytest
import yaml

from tests.support.host_path import mounting, running, workload
from tests.support.laptop import view
from tests.support.needs import need_device_files
from tests.support.sample_views import resource

SONOFF = {"product": "Sonoff Zigbee 3.0 USB Dongle Plus"}
BY_ID = "/dev/serial/by-id/usb-ITead_B2-if00-port0"
HELM = {"meta.helm.sh/release-name": "home"}
KINDS = {"deployments": "apps", "statefulsets": "apps", "daemonsets": "apps", "cronjobs": "batch"}


@pytest.fixture
def home(node):
    """A GPU that is not the first, twin sticks, a sound card, and a meter that nothing offers."""
    need_device_files(node.dir)
    node.drm(node.pci("0000:00:02.0", "8086:46d1", "i915"), 1)
    node.vainfo(129, "H264High:VLD")
    node.plug("1-1", "10c4:ea60", 2, 0, serial="A1", **SONOFF)
    node.plug("1-2", "10c4:ea60", 3, 1, serial="B2", **SONOFF)
    node.plug("1-3", "0403:6001", 4, 2, serial="M*1", product="Meter $(id) 'x'")
    node.link(BY_ID, "/dev/ttyUSB1")
    node.sound_card(node.pci("0000:00:1f.3", "8086:54c8"), 0)
    node.mknod("/dev/snd/timer")

    def start(*arguments, presets=""):
        usual = [presets] if presets else ["--preset=dri,sound", {"preset": "zigbee", "probes": ["serial"]}]
        node.start("--portable", *usual, *arguments)
        node.offers(dri=10, **{"zigbee-sn-A1": 1})

    return start


def with_workloads(cluster, node, *documents):
    objects = {document["metadata"]["name"]: document for document in documents}
    for kind, group in KINDS.items():
        listed = [document for document in documents if f"{document['kind'].lower()}s" == kind]
        objects[f"/apis/{group}/v1/namespaces/default/{kind}"] = {"items": listed}
    objects["/api/v1/namespaces/default/pods"] = {"items": [running(document, "a") for document in documents]}
    objects["/api/v1/validatingadmissionpolicies"] = {"items": []}
    cluster.has({"a": f"http://{node.address}/"}, objects=objects)


def given(node, name):
    """The paths that the agent really gives a container for the name."""
    return [device["container_path"] for device in node.kubelet.admit("app", name)["devices"]]


@pytest.mark.parametrize(
    ("mount", "name", "path"),
    [
        ("/dev/dri", "dri", "/dev/dri/renderD129"),
        ("/dev/dri/renderD129:/dev/dri/renderD128", "dri", "/dev/dri/renderD128"),
        (BY_ID, "zigbee-sn-B2", BY_ID),
        ("/dev/snd", "sound", "/dev/snd/timer"),
    ],
)
def test_the_name_that_it_chooses_gives_the_path(node, home, cluster, mount, name, path):
    home()
    with_workloads(cluster, node, workload(mounting(mount)))
    said = cluster.run("adopt", "deploy/app")
    assert said.startswith(f"deploy/app gets devic.es/{name}:\n")
    assert "no longer has" not in said
    assert path in given(node, f"devic.es/{name}")
    assert not [call for call in cluster.calls() if "patch" in call]


def test_the_list_has_what_to_add_and_that_is_enough(node, home, cluster):
    home()
    documents = [
        workload(mounting("/dev/dri"), name="jellyfin"),
        workload(mounting("/dev/ttyUSB2:/dev/meter"), name="meter", kind="StatefulSet"),
        workload(mounting(f"{BY_ID}:/dev/ttyACM0"), name="z2m"),
        workload(mounting("/srv"), name="web"),
    ]
    documents[0]["metadata"]["annotations"] = HELM
    with_workloads(cluster, node, *documents)
    table, values, _ = cluster.run("adopt").split("\n\n")
    _, jellyfin, z2m, meter = table.splitlines()
    assert jellyfin.split()[1:4] == ["deploy/jellyfin", "/dev/dri", "devic.es/dri"]
    assert "the Helm release home" in jellyfin
    assert "No resource offers" in meter
    assert "/dev/ttyACM0" in z2m
    [part] = yaml.safe_load(values).values()
    node.kill()
    home(*part["devices"])
    node.offers(**{entry["name"]: 1 for entry in part["devices"]})
    with_workloads(cluster, node, *documents)
    assert [len(row.split()) for row in cluster.run("adopt").splitlines()[2:4]] == [5, 5]
    assert "/dev/meter" in given(node, f"devic.es/{part['devices'][1]['name']}")


@pytest.mark.parametrize(
    ("mount", "chosen", "paths"),
    [
        # The kernel has given the stick that very name today.
        (f"{BY_ID}:/dev/ttyUSB1", [], {"/dev/ttyUSB1"}),
        ("/dev/snd", ["--device=/dev/snd/pcmC1D0p"], {"/dev/snd/pcmC1D0p", "/dev/snd/controlC1", "/dev/snd/timer"}),
    ],
)
def test_one_printed_entry_is_enough(node, home, cluster, mount, chosen, paths):
    node.sound_card(node.plug("1-4", "0d8c:0014", 5, product="USB Audio"), 1)
    home(presets="--preset=auto")
    with_workloads(cluster, node, workload(mounting(mount)))
    [part] = yaml.safe_load(cluster.run("adopt", "deploy/app", *chosen, code=1).partition("\n\n")[2]).values()
    [entry] = part["devices"]
    node.kill()
    home(entry, "--node-name=a", presets="--preset=auto")
    node.offers(**{entry["name"]: 1})
    with_workloads(cluster, node, workload(mounting(mount)))
    assert cluster.run("adopt", "deploy/app", *chosen).startswith(f"deploy/app gets devic.es/{entry['name']}:")
    [device] = [device for device in node.status()["devices"] if device["resource"] == f"devic.es/{entry['name']}"]
    assert {*(file["containerPath"] for file in device["nodes"]), *device["extras"]} == paths


def test_both_halves_of_a_dual_coral_and_a_stick_by_its_port(node, home, cluster):
    for number in 0, 1:
        node.child(node.pci(f"0000:0{number + 3}:00.0", "1ac1:089a", "apex"), "apex", f"apex_{number}")
    node.plug("1-4", "1a86:7523", 5, 3)
    node.link(by_path := "/dev/serial/by-path/usb-port4", "/dev/ttyUSB3")
    home(presets="--preset=auto")
    with_workloads(cluster, node, workload(mounting("/dev/apex_0", "/dev/apex_1", by_path)))
    said = cluster.run("adopt", "deploy/app")
    assert "set the limit devic.es/coral-pcie: 2" in said
    assert by_path in given(node, "devic.es/serial-usb-1a86-7523-at-1-4")
    assert "set the limit devic.es/serial-usb-1a86-7523-at-1-4: 1" in said


def test_helms_output_keeps_its_lines_and_a_second_run_changes_nothing(node, home, cluster):
    home()
    with_workloads(cluster, node)
    document = workload(mounting("/dev/dri/"))
    document["metadata"]["labels"] = {"helm.sh/chart": "app-1"}
    head = "---\n# Source: app/templates/empty.yaml\n---\n---\n# Source: app/templates/deployment.yaml\n"
    (file := node.dir / "rendered.yaml").write_text(head + yaml.safe_dump(document))
    with cluster.start("adopt", "-f", str(file)) as process:
        output, errors = process.communicate(timeout=60)
    assert output.startswith(head) and "hostPath" not in output
    assert "Make these changes in its values" in errors
    file.write_text(output)
    with cluster.start("adopt", "-f", str(file)) as process:
        assert process.communicate(timeout=60) == (output, "No workload in it mounts a device by hostPath.\n")


def test_the_printed_commands_are_one_word_for_each_argument(node, home, cluster):
    home()
    document = workload(mounting("/dev/dri:/dev/dri", name="app"))
    odd = "it's $(a) `b` \x1b é"
    document["spec"]["template"]["spec"]["volumes"][0]["hostPath"]["type"] = odd
    with_workloads(cluster, node, document)
    *start, patch = shlex.split(cluster.run("adopt", "deploy/app", "--context=my home").splitlines()[-1])
    assert start[:5] == ["kubectl", "--context=my home", "patch", "deployments", "app"]
    tested = [step["value"] for step in json.loads(patch) if step["op"] == "test"]
    assert [{"name": "v0", "hostPath": {"path": "/dev/dri", "type": odd}}] in tested
    # The stand-in kubectl refuses every patch.
    assert "cannot patch deploy/app" in cluster.run("adopt", "deploy/app", "--apply", code=1)


def test_an_operators_workload_is_not_patched(node, home, cluster):
    home()
    document = workload(mounting("/dev/dri"))
    document["metadata"]["ownerReferences"] = [{"kind": "Player", "name": "tv", "controller": True}]
    with_workloads(cluster, node, document)
    assert "Player tv" in cluster.run("adopt", "deploy/app", "--apply", code=1)
    assert not [call for call in cluster.calls() if "patch" in call]


def test_a_file_is_written_whole_though_a_workload_is_refused(node, home, cluster):
    home()
    with_workloads(cluster, node)
    refused = yaml.safe_dump(workload(mounting("/dev"), name="all"))
    (file := node.dir / "apps.yaml").write_text(f"{yaml.safe_dump(workload(mounting(BY_ID)))}---\n{refused}")
    with cluster.start("adopt", "-f", str(file)) as process:
        output, errors = process.communicate(timeout=60)
    assert process.returncode == 1
    assert "devic.es/zigbee-sn-B2: 1" in output
    assert "kubectl patch deployments app --namespace=default --type=merge" in errors
    assert output.endswith(f"---\n{refused}")
    assert "deploy/all is left as it is. app mounts all of /dev." in errors


def test_two_workloads_do_not_both_get_one_stick(node, home, cluster):
    home()
    with_workloads(cluster, node, workload(mounting(BY_ID), name="one"), workload(mounting(BY_ID), name="two"))
    _, one, two = cluster.run("adopt").splitlines()[:3]
    assert one.split()[3] == "devic.es/zigbee-sn-B2"
    assert "An earlier workload takes" in two


@pytest.mark.parametrize(
    ("arguments", "code", "text"),
    [
        (["--apply"], 2, "name it"),
        (["-f", "a", "--apply"], 2, "name it"),
        (["-f", "a", "-f", "b"], 2, "one file"),
        (["pod/x"], 2, "deploy/NAME"),
        (["deploy/x", "--device", "ttyUSB0"], 2, "a path in the container"),
        (["-f", "/absent.yaml"], 1, "cannot read /absent.yaml"),
    ],
)
def test_bad_options(cluster, arguments, code, text):
    cluster.has({})
    assert text in cluster.run("adopt", *arguments, code=code)


def test_names_are_summed_with_a_pods_lines(cluster):
    resources = (
        resource("dri", capacity=10, free=9),
        resource("dri-HEVC", "dri", capacity=10, free=9),
        resource("dri-AV1", "dri", capacity=0, free=0),
        resource("dri.slots", "dri", counter=True),
    )
    tables = {"labels": [], "names": {}, "prefixes": [["devic.es/dri-", "access.devic.es/dri"]], "ofAllocation": ""}
    policy = {"spec": {"variables": [{"name": name, "expression": json.dumps(text)} for name, text in tables.items()]}}
    agents = {"a": view(resources=resources), "b": view(resources=resources), "c": view()}
    cluster.has(agents, objects={"/api/v1/validatingadmissionpolicies": {"items": [policy]}})
    assert cluster.run("names").splitlines()[:5] == [
        "NAME               FREE   NODES  RESTRICTED",
        "devic.es/dri       18/20  a, b   no",
        "devic.es/dri-HEVC  18/20  a, b   yes",
        "devic.es/stick     1/1    c      no",
        "",
    ]
    assert cluster.run("names", "*hevc").splitlines()[-3:] == [
        "      devic.es/dri-HEVC: 1",
        "      devic.es/dri.slots: 1",
        "Its namespace needs the label access.devic.es/dri=true.",
    ]
    assert "no name fits *av1" in cluster.run("names", "*av1", code=1)
    cluster.has(agents)
    [name] = json.loads(cluster.run("names", "stick", "--json"))["names"]
    assert (name["limits"], name["restricted"], name["nodes"]) == ({"devic.es/stick": 1}, None, ["c"])


def test_names_under_dra_show_a_claim(cluster):
    classes = {"items": [{"metadata": {"name": "stick.devic.es"}}]}
    agents = {"a": view(api="dra", resources=(resource("stick"), resource("stick-sn-1", "stick")))}
    cluster.has(agents, objects={"/apis/resource.k8s.io/v1/deviceclasses": classes})
    said = cluster.run("names")
    assert "deviceClassName: stick.devic.es" in said
    assert "sn-1" not in said
