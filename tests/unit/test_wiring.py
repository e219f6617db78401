"""Who may write which entry of the Activity, who opens an API session, and what cluster/ imports."""

import re
from pathlib import Path

import pytest

from agent.runtime.activity import Activity

AGENT = Path(__file__).parents[2] / "agent"
# As the comments in activity.py have it. `discover` fills in an Activity of its own.
WRITERS = {
    "served registered retired owned holders_known": {"kubelet", "dra"},
    "allocations refusals registrations restarts updates": {"kubelet", "dra"},
    "new_lists": {"capacity"},
    "idle expected config_error config_digest": {"config"},
    "absent cordons hotplug_seconds": {"discovery", "commands"},
    "probe_runs probe_seconds": {"probes"},
    "missing": {"missing"},
    "fenced": {"ledger"},
    "healed waits newcomers": {"heal"},
    "readers pod_readers warnings list_sent lasting_pods": set(),
}


def files_with(pattern, folder=AGENT):
    return {str(path.relative_to(AGENT)) for path in folder.rglob("*.py") if re.search(pattern, path.read_text())}


def test_every_entry_of_the_activity_has_its_writers():
    assert set(" ".join(WRITERS).split()) == {name for name in vars(Activity()) if not name.startswith("_")}


@pytest.mark.parametrize("entries", WRITERS)
def test_only_its_own_folder_writes_an_entry(entries):
    entry = rf"activity\.({'|'.join(entries.split())})\b(\[.*?\])?"
    change = r"( [-+|&]?= |\.(add|discard|update|pop|clear)\()"
    folders = {file.partition("/")[0] for file in files_with(entry + change)}
    assert folders <= WRITERS[entries]
    assert bool(folders) == bool(WRITERS[entries])


def test_only_the_service_and_the_one_read_of_discover_open_a_session():
    assert files_with(r"from \.+(cluster\.)?api import .*\bconnect\b") == {"service.py", "cluster/own_node.py"}


def test_of_the_cluster_folder_only_the_consumers_import_a_feature():
    features = r"from \.\.(capacity|cordons|dra|events|heal|kubelet|missing)\b"
    # The policy for restricted resources must spell the DeviceClasses' names.
    assert files_with(features, AGENT / "cluster") - {"cluster/restricted.py"} == {"cluster/consumers.py"}
