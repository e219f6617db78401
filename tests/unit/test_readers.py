"""Globs, vainfo's output and the kubelet's checkpoint."""

import base64
import fnmatch
import json
import re
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.kubelet import checkpoint
from agent.model import glob
from agent.probes import vaapi
from tests.support.host import vainfo_output
from tests.support.protobuf import pack
from tests.support.vainfo_samples import MANY_CODECS, SAMPLES


@pytest.mark.parametrize(
    ("pattern", "fits", "misses"),
    [
        ("*", ".hidden", None),
        ("a**b", "axyb", "axy"),
        ("[^a]", "b", "a"),
        ("[!a]", "!", "b"),
        ("[a-c\\]]", "]", "d"),
        ("a\\*", "a*", "ab"),
        ("{a,b}", "{a,b}", "a"),
        ("[^z-a]", "m", ""),
        ("*a" * 40 + "b", "a" * 40 + "b", "a" * 200),
    ],
)
def test_glob_follows_go(pattern, fits, misses):
    assert glob.matches(pattern, fits)
    assert misses is None or not glob.matches(pattern, misses)


@pytest.mark.parametrize("pattern", ["[", "[]", "[^]", "[a", "[a-]", "[-a]", "a\\", "[a\\"])
def test_malformed_glob(pattern):
    with pytest.raises(ValueError, match="glob"):
        glob.translate(pattern)


@given(
    st.lists(st.sampled_from(["a", "b", ".", "*", "?", "[ab]", "[^a]", "[a-b]"])).map("".join),
    st.text("ab.\n", max_size=6),
)
def test_glob_agrees_with_fnmatch_where_they_share_a_syntax(pattern, text):
    assert glob.matches(pattern, text) == fnmatch.fnmatchcase(text, pattern.replace("^", "!"))


@given(st.text())
def test_escaped_text_matches_itself_and_any_text_is_a_glob_or_an_error(text):
    assert glob.matches(re.sub(r"[*?[\\]", r"\\\g<0>", text), text)
    with suppress(ValueError):
        glob.translate(text)


PAIRS = st.tuples(
    st.sampled_from(["H264ConstrainedBaseline", "AV1Profile0", "None"]), st.sampled_from(["VLD", "EncSliceLP", "Stats"])
)


@given(st.lists(PAIRS), st.text())
def test_vainfo_rows_survive_noise(pairs, noise):
    found = vaapi.parse(
        f"{noise}\n{vainfo_output(*map(':'.join, pairs))}\n<unknown profile> : VAEntrypointVLD\n{noise}"
    )
    actions = {"VLD": "decode", "EncSliceLP": "encode"}
    ends = {f"VAProfile{name}-{actions[entry]}" for name, entry in pairs if name != "None" and entry in actions}
    assert found == ends | {end.partition("-")[0] for end in ends} | ({"vaapi"} if ends else set())


@pytest.mark.parametrize("sample", SAMPLES)
def test_vainfo_output_of_each_kind_of_driver(sample):
    output, capabilities = SAMPLES[sample]
    assert vaapi.parse(output) == capabilities


def test_every_capability_of_a_current_gpu_is_a_known_one():
    assert {"VAProfileAV1Profile0-encode", "VAProfileJPEGBaseline-encode"} <= vaapi.parse(MANY_CODECS) <= {*vaapi.KNOWN}


def stored(ids, reply):
    entry = {"PodUID": "u", "ContainerName": "c", "ResourceName": "a/b", "DeviceIDs": ids}
    return json.dumps(
        {"Data": {"PodDeviceEntries": [entry | {"AllocResp": base64.b64encode(reply).decode()}]}}
    ).encode()


@pytest.mark.parametrize("ids", [["x", "y"], {"0": ["x"], "1": ["y"], "-1": None}])
def test_checkpoint_of_old_and_new_kubelets(ids):
    reply = pack((3, pack((1, "/inside"), (2, "/dev/a"))), (2, pack((2, "/fw"))), (5, b"unknown field"))
    records = checkpoint.parse(stored(ids, reply)).records()
    assert [(record.id, record.grant.real_paths) for record in records] == [(id, {"/dev/a", "/fw"}) for id in "xy"]


@given(st.binary(), st.integers(0, 100))
def test_damaged_checkpoint_never_passes_for_an_empty_one(reply, cut):
    data = stored(["x"], reply)
    assert [record.id for record in checkpoint.parse(data).records()] == ["x"]
    with pytest.raises(ValueError):
        checkpoint.parse(data[:cut])
    with suppress(ValueError):
        assert checkpoint.parse(data[:cut] + data[cut + 1 :]).records()
