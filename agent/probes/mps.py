"""Whether NVIDIA's MPS daemon answers. It runs for each resource with the `mps` key, and reports no capability."""

from ..host.root import HostRoot
from ..model.device import Device
from ..model.spec import Probe
from ..nvidia.mps import CONTROL, PIPE_VARIABLE, DaemonCheck
from . import Active, Findings, ProbeError
from .process import output_of


async def run(spec: Probe, device: Device, root: str) -> Findings:
    assert isinstance(spec, DaemonCheck)
    host = HostRoot(root)
    program = host.local(spec.program) if spec.program else CONTROL
    try:
        # Given no command, it greets the daemon and takes its leave, and exits with 0 only if that was answered.
        await output_of([program], {PIPE_VARIABLE: host.local(spec.pipes)})
    except ProbeError as error:
        remedy = f"start it on the host: {PIPE_VARIABLE}={spec.pipes} {CONTROL} -d"
        if error.is_ours:
            remedy = f"install {CONTROL} beside the host's nvidia-smi, and mount the host's root (hostRoot: true)"
        raise ProbeError(str(error), remedy=remedy, is_ours=True) from None
    return Findings()


PROBE = Active(run, others="", every=10)
