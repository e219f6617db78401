"""`adopt -f` changes the lines that it must, and no other byte."""

import codecs
import json

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from agent.commands.remote.adopt.manifests import Manifests
from agent.commands.remote.kubectl import ClusterError
from tests.support.adopting import adopted, gpu
from tests.support.host_path import mounting, workload

# A line that starts with < is only in the input, and one with > only in the output.
MARKED = """\
 # Größe 🎬
 %YAML 1.1
 ---
 apiVersion: v1
 kind: ConfigMap
 data: {hostPath: /dev/null, on: yes, mode: 0755, sign: =}
 ...
 --- # the app
 apiVersion: apps/v1
 kind: Deployment
 metadata:
   name: 'app'   # né 🎬
   labels: &labels {app: "app"}
   annotations:
 spec:
   strategy:
<    type: 'RollingUpdate' # usual
>    type: 'Recreate' # usual
<    rollingUpdate:
<      maxUnavailable: 0
   template:
     metadata: {labels: *labels}
     spec:
       containers:
<      - securityContext:
<          privileged: yes # for the GPU
>      -
         name:\tapp
         resources:{empty} # none yet
>          limits:
>            devic.es/dri: 1
>            devic.es/dri.slots: 1
         volumeMounts:
           # the GPU
<          -
<            name: dri
             # read by ffmpeg
<            mountPath: /dev/dri/

           - {name: media, mountPath: /media}
         args:
           - >-
             long
             text
       volumes:
       - name: media
         configMap: {name: x, defaultMode: 0755}
<      - name: dri
<        hostPath:
<          path: /dev/dri
 # the end
 ---
 this: [is not even YAML
"""


def sides(marked, empty=""):
    lines = marked.splitlines(keepends=True)
    before, after = ("".join(line[1:] or line for line in lines if line[0] != mark) for mark in "><")
    return before.replace("{empty}", empty), after.replace("{empty}", "")


def run(content):
    """Returns the output, and what is said of the objects that stay as they are."""
    manifests = Manifests(content if isinstance(content, bytes) else content.encode(), "f.yaml", "default")
    said = list(manifests.passed_over)
    output = manifests.written(
        lambda found: adopted(found.document, a=[gpu(slots=1)]).document, lambda _, why: said.append(why)
    )
    return output if isinstance(content, bytes) else output.decode(), said


@pytest.mark.parametrize("empty", ["", " {}", " null", " ~"])
def test_every_other_line_stays(empty):
    before, after = sides(MARKED, empty)
    assert run(before) == (after, [])
    assert run(after) == (after, [])


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("mark", "encoding"),
    [
        (b"", "utf-8"),
        (codecs.BOM_UTF8, "utf-8"),
        (codecs.BOM_UTF16_LE, "utf-16-le"),
        (codecs.BOM_UTF16_BE, "utf-16-be"),
    ],
)
def test_a_file_keeps_its_encoding_and_line_ends(newline, mark, encoding):
    before, after = (mark + text.replace("\n", newline).encode(encoding) for text in sides(MARKED))
    assert run(before) == (after, [])


@pytest.mark.parametrize("start", ["\ufeff---\n", "---\n\ufeff"])
def test_files_that_were_joined_with_their_marks(start):
    text = yaml.safe_dump(workload(mounting("/dev/dri")))
    converted, _ = run(text)
    assert run(text + start + text) == (converted + start + converted, [])


def test_a_comment_in_latin_1_passes_through():
    before, after = (text.encode("latin-1", "ignore") for text in sides(MARKED))
    assert run(before) == (after, [])


DOCUMENTS = [
    workload(mounting("/dev/dri"), outer={"strategy": {"rollingUpdate": {"maxSurge": 1}}}),
    workload(mounting("/dev/dri")),
    workload(mounting("/srv", "/dev/dri/card0", "/dev/dri/renderD128", resources={}, args=["a\nb\n", "on"])),
    workload(mounting("/dev/dri", "/srv", resources={"requests": {"cpu": 1}}), outer={"strategy": {}}),
    workload(mounting("/dev/dri", resources=None), init=[mounting("/dev/dri", name="first")], kind="CronJob"),
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(
    documents=st.lists(st.sampled_from(DOCUMENTS), min_size=1, max_size=2),
    flow=st.sampled_from([True, False, None]),
    quotes=st.sampled_from([None, '"', "'", "|"]),
    indent=st.integers(2, 5),
    width=st.sampled_from([20, 1000]),
    sort=st.booleans(),
)
def test_a_list_in_any_style_means_what_was_wanted(documents, flow, quotes, indent, width, sort):
    # Nobody writes null as a block scalar.
    assume(quotes != "|" or DOCUMENTS[-1] not in documents)
    items = json.loads(json.dumps([{"kind": "Service"}, *documents]))
    style = {"default_flow_style": flow, "default_style": quotes, "indent": indent, "width": width, "sort_keys": sort}
    output, said = run(yaml.safe_dump({"kind": "List", "items": items}, **style))
    wanted = [adopted(document, a=[gpu(slots=1)]).document for document in documents]
    assert (yaml.safe_load(output)["items"], said) == ([{"kind": "Service"}, *wanted], [])


@pytest.mark.parametrize("document", DOCUMENTS)
@pytest.mark.parametrize("style", [{"indent": "\t"}, {"separators": (",", ":")}])
def test_json_stays_json(document, style):
    output, _ = run(json.dumps(document, **style))
    assert json.loads(output) == adopted(document, a=[gpu(slots=1)]).document


POD = """\
apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  volumes: [{name: dri, hostPath: {path: /dev/dri}}]
  initContainers:
    - name: first
      securityContext: &root {privileged: true, runAsUser: 0}
      MOUNTS
  containers:
    - name: app
      securityContext: CONTEXT
      volumeMounts: [{name: dri, mountPath: /dev/dri}]"""


def test_an_anchor_is_changed_where_all_its_users_change_alike():
    text = POD.replace("MOUNTS", "volumeMounts: [{name: dri, mountPath: /dev/dri}]").replace("CONTEXT", "*root")
    output, said = run(text)
    assert "securityContext: &root {runAsUser: 0}\n" in output
    assert "securityContext: *root\n" in output
    assert not said


@pytest.mark.parametrize("context", ["*root", "{<<: *root, runAsGroup: 0}", "{privileged: true, # why\n        a: 1}"])
def test_what_others_share_is_left_alone(context):
    text = POD.replace("MOUNTS", "image: x").replace("CONTEXT", context)
    output, said = run(text)
    assert output == text
    assert len(said) == 1


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("kind: HelmRelease\nspec: {values: {usb: {hostPath: /dev/ttyUSB0}}}\n", "f.yaml:1: this HelmRelease mounts"),
        (json.dumps(workload(mounting("/dev/dri"), nodeSelector=["a"])), "$.spec.nodeSelector"),
        (json.dumps(workload(mounting("/dev/dri"), outer={"strategy": "Recreate"})), "$.strategy"),
        (json.dumps(workload(mounting("/dev/dri"), mounting("/dev/dri"))), "a name of its own"),
        (json.dumps(workload(mounting("/dev/dri", resources={"limits": {"a/b": [1]}}))), "must be a number"),
    ],
)
def test_what_cannot_be_converted_is_named(text, reason):
    output, [said] = run(text)
    assert output == text
    assert reason in said


@pytest.mark.parametrize(
    ("content", "error"),
    [
        (b" \n", "f.yaml is empty"),
        ("kind: Pod".encode("utf-16-le"), "byte order mark"),
        (codecs.BOM_UTF16_LE + b"k", "save it as UTF-8"),
        (b"a: 1\n---\nb: 1\n hostPath: /dev/dri\n", "f.yaml:4: this is not YAML"),
        (b"{{- if .Values.gpu }}\nhostPath: /dev/dri\n", "helm template"),
        (b'{\n}\n{"hostPath": "/dev/dri"}', "into a List"),
        (b"a: &a [*a]\nhostPath: /dev/dri\n", "has no anchor"),
    ],
)
def test_bad_input_names_its_cause(content, error):
    with pytest.raises(ClusterError, match=error):
        run(content)
