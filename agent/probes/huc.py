"""Why an encoder has no bitrate control. On Intel GPUs that is the work of the HuC firmware."""

from collections.abc import Collection, Mapping

# Those that transcoders use. Others lack bitrate control on sound GPUs too: HEVC's screen content, and MPEG-2.
_PROFILES = ("H264ConstrainedBaseline", "H264High", "H264Main", "HEVCMain", "HEVCMain10")
_INTEL = "8086"
# How the PCI ids begin of the GPUs where i915 loads HuC unasked. There enable_guc=2 would only turn GuC's work off.
_ALDER_LAKE_RAPTOR_LAKE_DG1 = ("46", "a7", "49")
_ARC_A = ("56", "4f")
_METEOR_LAKE_ARROW_LAKE = ("7d", "b6")
_INSTALL = "install the host's HuC firmware (firmware-intel-graphics or linux-firmware)"
_DEFAULT = "remove any i915 option that turns it off"


def advice(capabilities: Collection[str], gpu: Mapping[str, str]) -> tuple[str, str]:
    """Returns a note and its remedy, or empty ones if nothing that matters is lacking. `gpu` has its attributes."""
    limited = [f"VAProfile{name}" for name in _PROFILES if f"VAProfile{name}-encode-cqp" in capabilities]
    if not limited:
        return "", ""
    note = (
        f"-encode-cqp is offered in place of -encode for {', '.join(limited)}: "
        "the encoder has no bitrate control (CBR or VBR)"
    )
    if gpu.get("vendor", _INTEL) != _INTEL:
        return note, "encode at a constant quality, or build the agent's image with a newer VA driver"
    return f"{note}, as on an Intel GPU without HuC firmware", f"{_steps(gpu)}, and reboot"


def _steps(gpu: Mapping[str, str]) -> str:
    product = gpu.get("product", "")
    if gpu.get("driver") == "xe":
        return _INSTALL
    if product.startswith(_ARC_A):
        return f"{_INSTALL}, check that the kernel has the modules mei_gsc and mei_pxp, which load it, {_DEFAULT}"
    if product.startswith(_METEOR_LAKE_ARROW_LAKE):
        return f"{_INSTALL} with GSC's, check that the kernel has the module mei_gsc_proxy, {_DEFAULT}"
    if product.startswith(_ALDER_LAKE_RAPTOR_LAKE_DG1):
        return f"{_INSTALL}, {_DEFAULT}"
    if product:
        return f"{_INSTALL}, set the module option i915.enable_guc=2"
    return f"on an Intel GPU, {_INSTALL}, set the module option i915.enable_guc=2 if it is older than Alder Lake"
