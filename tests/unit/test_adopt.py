"""Which names `adopt` chooses, what it changes, and when it refuses."""

import json

import msgspec
import pytest
import yaml
from msgspec.structs import replace

from agent.cluster.objects import ClassSpec, DeviceClass, Metadata, Node, NodeSpec, NodeStatus
from agent.cluster.policy import slots_policy
from agent.cluster.restricted import restricted_policy
from agent.commands.remote.adopt.refusal import Refusal, as_values
from agent.commands.remote.adopt.workload import template_of
from agent.commands.remote.asking import Policy, Rules
from tests.support.adopting import adopted, by_id, gpu, raw, stick
from tests.support.host_path import mounting, workload
from tests.support.sample_views import device, holder

ON_A = {"nodeSelector": {"kubernetes.io/hostname": "a"}}


def refused(*arguments, **options):
    with pytest.raises(Refusal) as caught:
        adopted(*arguments, **options)
    return caught.value


def pod_of(result):
    return template_of(result.document)["spec"]


def limits(result, number=0, kind="containers"):
    named = pod_of(result)[kind][number].get("resources", {}).get("limits", {})
    return {name.removeprefix("devic.es/"): units for name, units in named.items()}


def policies(documents):
    return tuple(msgspec.convert(document, Policy) for document in documents)


def test_only_the_devices_parts_change():
    app = mounting("/dev/dri", "/srv/media:/media", "/dev/shm", resources={"limits": {"memory": "1Gi"}})
    app["securityContext"]["runAsUser"] = 1000
    document = workload(app, **ON_A)
    expected = json.loads(json.dumps(document))
    pod = expected["spec"]["template"]["spec"]
    del (
        pod["volumes"][0],
        pod["containers"][0]["volumeMounts"][0],
        pod["containers"][0]["securityContext"]["privileged"],
    )
    pod["containers"][0]["resources"]["limits"] |= {"devic.es/dri": 1, "devic.es/dri.slots": 1}
    assert adopted(document, a=[gpu()], b=[gpu("amd")]).document == expected


@pytest.mark.parametrize(
    ("other", "name"),
    [
        (gpu(codecs=["av1"], number=1), "dri"),
        (gpu("amd", codecs=["av1"]), "dri-intel"),
        (gpu(), "dri-av1"),
    ],
)
def test_a_pod_that_can_move_gets_no_lesser_gpu(other, name):
    result = adopted(workload(mounting("/dev/dri")), on="a", a=[gpu(codecs=["av1"])], b=[other])
    assert limits(result) == {name: 1, "dri.slots": 1}
    assert "strategy" not in result.document["spec"]


def test_an_equal_gpu_at_another_path_is_not_as_good():
    nodes = {"a": [gpu(portable=False)], "b": [gpu(number=1, portable=False)]}
    assert "kubernetes.io/hostname: a" in str(refused(workload(mounting("/dev/dri")), on="a", **nodes))


def test_a_pod_is_not_moved_away_from_its_data():
    refusal = refused(workload(mounting("/dev/dri", "/srv/config")), on="a", a=[gpu()], b=[gpu()])
    assert "move it to b, away from its data in /srv/config" in str(refusal)
    mounts = [{"name": "/", "mountPath": f"/{path}", "subPath": path} for path in ("dev/dri", "srv/db")]
    assert "/srv/db" in str(refused(workload(mounting(volumeMounts=mounts)), on="a", a=[gpu()], b=[gpu()]))


def test_a_node_whose_agent_is_silent_may_have_anything():
    silent = Node(Metadata("b"), status=NodeStatus({"devic.es/zigbee": "1"}))
    document = workload(mounting("/dev/ttyUSB0"))
    assert "b, whose hardware is not known" in str(
        refused(document, on="a", further=[silent], a=[stick(capabilities=())])
    )
    assert "did not answer" in str(refused(document, on="b", further=[silent], a=[stick()]))


def test_a_manifest_that_could_mean_several_nodes_hardware_is_refused():
    assert "each of a, b" in str(refused(workload(mounting("/dev/ttyUSB0")), a=[stick()], b=[stick("B2")]))
    assert "each of a, b" in str(refused(workload(mounting("/dev/dri")), a=[gpu()], b=[gpu("amd")]))


def test_node_affinity_and_nodename_tie_it_too():
    term = {"matchExpressions": [{"key": "kubernetes.io/hostname", "operator": "In", "values": ["b"]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
    for tie in ({"affinity": affinity}, {"nodeName": "b"}):
        result = adopted(workload(mounting("/dev/ttyUSB0"), **tie), a=[stick()], b=[stick("B2")])
        assert result.names == ["devic.es/zigbee-sn-B2"]


def test_a_pod_on_a_cordoned_node_is_not_replaced():
    cordoned = Node(Metadata("a"), NodeSpec(unschedulable=True))
    assert "could not go" in str(refused(workload(mounting("/dev/dri")), on="a", further=[cordoned], a=[gpu()]))


@pytest.mark.parametrize("mount", [by_id("B2"), f"{by_id('B2')}:/dev/zigbee", "/dev/ttyUSB1"])
def test_one_of_twin_sticks_goes_by_its_serial(mount):
    result = adopted(workload(mounting(mount)), a=[stick(), stick("B2", 1)])
    assert limits(result) == {"zigbee-sn-B2": 1, "zigbee.slots": 1}
    assert result.document["spec"]["strategy"] == {"type": "Recreate"}


@pytest.mark.parametrize(
    ("inside", "devices"),
    [
        ("/dev/ttyACM0", [stick()]),
        # It has that name today, and may have another tomorrow.
        ("/dev/ttyUSB0", [stick()]),
        (by_id("A1"), [stick(portable=False)]),
        ("/dev/zigbee", [stick(capabilities=()), stick("B2", 1, capabilities=())]),
    ],
)
def test_where_no_name_will_do_it_gives_the_entry(inside, devices):
    refusal = refused(workload(mounting(f"{by_id('A1')}:{inside}")), a=devices)
    [part] = yaml.safe_load("\n".join(as_values([refusal.entry] * 2, ["zigbee"]))).values()
    match = {"subsystem": "tty", "vendor": "10c4", "product": "ea60", "serial": "A1", "interface": "00"}
    assert [entry["groups"] for entry in part["devices"]] == [[{"match": match, "mountPath": inside}]]


def test_sticks_with_one_serial_go_by_their_port():
    twins = [stick("0001"), stick("0001", 1)]
    assert "by-path" in str(refused(workload(mounting(by_id("0001"))), a=twins))
    entry = refused(workload(mounting("/dev/ttyUSB1")), a=twins).entry.fields
    assert entry["groups"][0]["match"]["port"] == "1-1"
    assert entry["nodes"] == {"names": ["a"]}


@pytest.mark.parametrize(
    ("mount", "chosen", "name"),
    [
        ("/dev", "/dev/ttyUSB1", "zigbee-sn-B2"),
        ("/dev/serial/by-id", by_id("A1"), "zigbee-sn-A1"),
        ("/dev/bus/usb", "/dev/bus/usb/001/005", "coral"),
    ],
)
def test_of_a_folder_with_several_devices_the_user_chooses(mount, chosen, name):
    document, nodes = workload(mounting(mount)), {"a": [stick(), stick("B2", 1), raw(), raw("ups", 6)]}
    assert "--device" in str(refused(document, **nodes))
    assert adopted(document, chosen=[chosen], **nodes).names == [f"devic.es/{name}"]


def test_two_corals_are_two_units():
    chosen = ["/dev/bus/usb/001/005", "/dev/bus/usb/001/006"]
    assert limits(adopted(workload(mounting("/dev/bus/usb")), chosen=chosen, a=[raw(), raw(address=6)])) == {"coral": 2}


def test_one_of_two_gpus_of_a_node_needs_a_name_of_its_own():
    refusal = refused(workload(mounting("/dev/dri/renderD128")), a=[gpu(), gpu(number=1, product="2")])
    assert "could also give it /dev/dri/renderD129" in str(refusal)
    assert refusal.entry.fields["groups"][0]["count"] == 10


def test_a_coral_that_ties_the_pod_settles_its_gpu():
    result = adopted(workload(mounting("/dev/dri", "/dev/bus/usb", "/srv/clips")), a=[gpu(), raw()], b=[gpu()])
    assert limits(result) == {"coral": 1, "dri": 1, "dri.slots": 1}


def test_files_that_one_name_gives_together_take_one_unit():
    devices = [gpu("amd"), gpu("amd", of="compute", extras={"/dev/kfd": "/dev/kfd"})]
    result = adopted(workload(mounting("/dev/dri/card0", "/dev/dri/renderD128", "/dev/kfd")), a=devices)
    assert result.names == ["devic.es/compute"]
    assert limits(result)["compute"] == 1


def test_an_init_container_shares_the_stick_and_a_sidecar_cannot():
    app, helper = mounting("/dev/ttyUSB0"), mounting("/dev/ttyUSB0", name="helper")
    result = adopted(workload(app, init=[helper]), a=[stick()])
    assert limits(result) == {"zigbee-sn-A1": 1, "zigbee.slots": 1}
    assert limits(result, kind="initContainers") == {"zigbee-sn-A1": 1}
    assert "volumes" not in pod_of(result)
    for document in (workload(app, helper), workload(app, init=[helper | {"restartPolicy": "Always"}])):
        assert "needs 2 of devic.es/zigbee-sn-A1, which has 1 free" in str(refused(document, a=[stick()]))


def test_containers_that_share_a_gpu_each_get_a_slot():
    result = adopted(workload(mounting("/dev/dri"), mounting("/dev/dri", name="second")), a=[gpu()])
    assert [limits(result, 0), limits(result, 1)] == [{"dri": 1, "dri.slots": 2}, {"dri": 1}]


def test_a_volume_stays_for_its_other_use():
    mounts = [
        {"name": "/dev", "mountPath": "/dev/zigbee", "subPath": "ttyUSB0"},
        {"name": "/dev", "mountPath": "/cache", "subPath": "shm/cache"},
    ]
    document = workload(mounting(volumeMounts=mounts))
    pod = pod_of(adopted(document, a=[stick()]))
    assert pod["volumes"] == document["spec"]["template"]["spec"]["volumes"]
    assert [mount["mountPath"] for mount in pod["containers"][0]["volumeMounts"]] == ["/cache"]


def test_a_subpath_with_variables_is_refused():
    app = mounting(volumeMounts=[{"name": "/dev", "mountPath": "/dev/zigbee", "subPathExpr": "$(PORT)"}])
    assert "$(PORT)" in str(refused(workload(app), a=[stick()]))


@pytest.mark.parametrize(
    ("app", "spec", "reason"),
    [
        (mounting("/dev/dri"), {"hostPID": True}, "hostPID"),
        (mounting("/dev/dri", "/lib/modules"), {}, "mounts the host's /lib/modules"),
        (mounting("/dev/dri", "/sys/class/gpio"), {}, "mounts the host's /sys/class/gpio"),
        (mounting("/dev/dri", command=["sh", "-c", "cd / && /sbin/modprobe i915"]), {}, "runs modprobe"),
        (mounting("/dev/dri", env=[{"name": "TPU", "value": "/dev/apex_0"}]), {}, "set up with /dev/apex_0"),
        (mounting("/dev/net/tun"), {}, "needs NET_ADMIN"),
        (mounting("/dev/mem"), {}, "needs SYS_RAWIO"),
    ],
)
def test_privileged_stays_with_its_reason(app, spec, reason):
    result = adopted(workload(app, **spec), a=[gpu(), device("tun", "/dev/net/tun"), device("mem", "/dev/mem")])
    assert pod_of(result)["containers"][0]["securityContext"] == {"privileged": True}
    assert reason in " ".join(result.notes)


def test_words_that_need_no_privileges():
    script = "ffmpeg -vaapi_device /dev/dri/renderD128 --mount x >/dev/null 2>/dev/stderr; mountpoint /srv/dev/x"
    result = adopted(workload(mounting("/dev/dri", "/run/udev", args=[script])), a=[gpu()])
    assert "securityContext" not in pod_of(result)["containers"][0]


def test_a_path_that_the_program_names_must_stay():
    app = mounting("/dev", args=["--port=/dev/ttyUSB1"])
    assert "/dev/ttyUSB1" in str(refused(workload(app), chosen=["/dev/ttyUSB0"], a=[stick(), stick("B2", 1)]))


def test_a_stick_that_another_pod_holds_is_refused_and_its_own_pods_hold_is_not():
    document = workload(mounting("/dev/ttyUSB0"))
    assert "held by default/other" in str(refused(document, on="a", a=[stick(claims=(holder("other"),))]))
    assert adopted(document, on="a", a=[stick(claims=(holder("app-a"),))]).names


def test_a_limit_that_it_has_is_kept_and_requests_stay_equal():
    has = {"devic.es/dri-intel": 1, "devic.es/dri.slots": 0}
    result = adopted(workload(mounting("/dev/dri", resources={"limits": has, "requests": has})), a=[gpu()])
    now = has | {"devic.es/dri.slots": 1}
    assert pod_of(result)["containers"][0]["resources"] == {"limits": now, "requests": now}


@pytest.mark.parametrize(
    ("outer", "slots", "recreates"),
    [
        ({"strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": "25%"}}}, 1, True),
        ({"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}, 1, False),
        ({"replicas": 3}, 3, True),
        ({"replicas": 3}, 4, False),
        ({"replicas": 4}, 4, False),
    ],
)
def test_recreate_only_where_a_rollout_would_hang(outer, slots, recreates):
    spec = adopted(workload(mounting("/dev/dri"), outer=outer), a=[gpu(slots=slots)]).document["spec"]
    assert spec.get("strategy") == ({"type": "Recreate"} if recreates else outer.get("strategy"))


def test_a_daemon_set_gets_each_nodes_own_and_does_not_surge():
    outer = {"updateStrategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    document = workload(mounting("/dev/ttyUSB0"), kind="DaemonSet", outer=outer)
    result = adopted(document, on="ab", a=[stick()], b=[stick("B2")])
    assert result.names == ["devic.es/zigbee"]
    assert result.document["spec"]["updateStrategy"] == {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    assert "agent on b knows of no hardware" in str(refused(document, on="ab", a=[stick()], b=[]))


@pytest.mark.parametrize("kind", ["StatefulSet", "CronJob"])
def test_other_kinds(kind):
    result = adopted(workload(mounting("/dev/ttyUSB0"), kind=kind), a=[stick()])
    assert limits(result) == {"zigbee-sn-A1": 1, "zigbee.slots": 1}
    assert "strategy" not in result.document["spec"]


def test_slots_are_left_to_the_clusters_policy():
    rules = Rules(mutating=policies(slots_policy(["devic.es/dri"], [], None)))
    result = adopted(workload(mounting("/dev/dri", "/dev/ttyUSB0")), rules=rules, a=[gpu(), stick()])
    assert limits(result) == {"dri": 1, "zigbee-sn-A1": 1, "zigbee.slots": 1}


def test_a_restricted_name_waits_for_the_namespaces_label():
    rules = Rules(policies(restricted_policy("devic.es", ["devic.es/zigbee"], [], lambda _: ())))
    document = workload(mounting("/dev/ttyUSB0"))
    assert "kubectl label namespace default access.devic.es/zigbee=true" in str(
        refused(document, rules=rules, a=[stick()])
    )
    assert adopted(document, rules=rules, labels={"access.devic.es/zigbee": "true"}, a=[stick()]).names


def test_an_entry_does_not_lift_a_restriction_unasked():
    rules = Rules(policies(restricted_policy("devic.es", ["devic.es/zigbee"], [], lambda _: ())))
    refusal = refused(workload(mounting("/dev/ttyUSB0:/dev/other")), rules=rules, a=[stick()])
    values = "\n".join(as_values([refusal.entry], []))
    assert "devic.es/zigbee is restricted" in values
    assert yaml.safe_load(values) is None


def test_under_dra_a_limit_needs_its_class():
    document = workload(mounting("/dev/dri"))
    assert "DRAExtendedResource" in str(refused(document, api="dra", a=[gpu()]))
    rules = Rules(classes=(DeviceClass(spec=ClassSpec("devic.es/dri")),))
    assert limits(adopted(document, api="dra", rules=rules, a=[gpu()])) == {"dri": 1}


def test_a_device_that_is_away_is_not_at_its_old_path():
    gone = replace(stick(), present=False, id="gone")
    assert adopted(workload(mounting("/dev/ttyUSB0")), a=[gone, stick("B2")]).names == ["devic.es/zigbee-sn-B2"]


def test_media_that_a_pod_only_reads_keeps_it_on_its_node():
    def reading(path):
        app = mounting("/dev/dri", path)
        app["volumeMounts"][1]["readOnly"] = True
        return workload(app)

    assert "its data in /mnt/films" in str(refused(reading("/mnt/films"), on="a", a=[gpu()], b=[gpu()]))
    for path in "/etc/machine-id", "/lib/modules", "/run/udev":
        assert adopted(reading(path), on="a", a=[gpu()], b=[gpu()]).names


def test_a_pod_with_a_claim_counts_on_no_other_nodes_device():
    document, nodes = workload(mounting("/dev/bus/usb")), {"a": [raw()], "b": [raw()]}
    assert "strategy" not in adopted(document, on="a", **nodes).document["spec"]
    template_of(document)["spec"]["volumes"].append({"name": "db", "persistentVolumeClaim": {"claimName": "db"}})
    assert adopted(document, on="a", **nodes).document["spec"]["strategy"] == {"type": "Recreate"}
    taken = replace(raw(), free=0, claims=(holder("other"),))
    assert "held by default/other" in str(refused(document, on="a", a=[taken], b=[raw()]))


def test_a_mount_that_was_left_beside_a_limit_only_goes():
    has = {"limits": {"devic.es/dri": 1, "devic.es/dri.slots": 1}}
    document = workload(mounting("/dev/dri", "/srv/config", resources=has, securityContext={}))
    result = adopted(document, on="a", a=[gpu()], b=[gpu("amd")])
    assert result.changes == ["app: remove the mount at /dev/dri", "remove the volume v0"]


def test_a_limit_for_any_stick_gets_no_second_beside_it():
    document = workload(mounting(by_id("B2"), resources={"limits": {"devic.es/zigbee": 1}}))
    assert "Remove that limit" in str(refused(document, a=[stick(), stick("B2", 1)]))


def test_two_names_do_not_compete_for_one_path():
    sticks = [stick(), stick("B2", 1)]
    refusal = refused(workload(mounting(f"{by_id('A1')}:/dev/zigbee", by_id("B2"))), a=sticks)
    assert "zigbee-sn-B2 would put /dev/ttyUSB1 at /dev/zigbee too" in str(refusal)
    assert len(adopted(workload(mounting(by_id("A1"), by_id("B2"))), a=sticks).names) == 2


def test_a_resource_that_goes_by_the_kernels_name_is_no_match_for_a_link():
    assert refused(workload(mounting(f"{by_id('A1')}:/dev/zigbee")), a=[stick(mount_path="")]).entry


@pytest.mark.parametrize(
    ("mount", "chosen", "is_told"),
    [("/dev/ttyUSB0", [], True), ("/dev", ["/dev/ttyUSB0"], True), ("/dev/ttyUSB0:/dev/zigbee", [], False)],
)
def test_it_tells_of_a_path_that_the_kernel_may_change(mount, chosen, is_told):
    notes = adopted(workload(mounting(mount)), chosen=chosen, a=[stick()]).notes
    assert any("the kernel's name for today" in note for note in notes) == is_told


def test_a_manifest_that_names_another_node_than_its_pod_has():
    document = workload(mounting("/dev/ttyUSB0"), nodeName="b")
    assert "its nodeName is b" in str(refused(document, on="a", a=[stick()], b=[stick("B2")]))


def test_without_the_nodes_labels_a_selector_is_not_guessed_at():
    document = workload(mounting("/dev/ttyUSB0"), **ON_A)
    assert "right to list nodes" in str(refused(document, further=None, a=[], b=[stick()]))
    assert adopted(document, on="a", further=None, a=[stick()], b=[stick("B2")]).names
    player = workload(mounting("/dev/dri", "/srv/config"), **ON_A)
    assert "right to list nodes" in str(refused(player, on="a", further=None, a=[gpu()], b=[gpu()]))


def test_another_plugins_limit_may_be_a_fraction():
    app = mounting("/dev/dri", resources={"limits": {"kubernetes.io/batch-cpu": "500m"}})
    assert adopted(workload(app), a=[gpu()]).names


def test_a_container_that_stays_privileged_gets_no_live_folder_but_that_of_usb():
    card = device("sound", "/dev/snd/controlC0", live=True)
    assert "from starting" in str(refused(workload(mounting("/dev/snd"), hostPID=True), a=[card]))
    assert adopted(workload(mounting("/dev/snd")), a=[card]).names
    assert adopted(workload(mounting("/dev/bus/usb"), hostPID=True), a=[raw()]).names


def test_two_gpus_are_not_two_slots():
    document = workload(mounting("/dev/dri/renderD128", "/dev/dri/renderD129"))
    assert "could also give it" in str(refused(document, a=[gpu(), gpu(number=1)]))
