"""What vainfo prints for made-up GPUs, with the habits of real drivers."""

from tests.support.host import vainfo_output

_DECODED = (
    "MPEG2Simple MPEG2Main H264ConstrainedBaseline H264Main H264High JPEGBaseline VP8Version0_3 "
    "VP9Profile0 VP9Profile1 VP9Profile2 VP9Profile3 HEVCMain HEVCMain10 HEVCMain12 HEVCMain422_10 HEVCMain422_12 "
    "HEVCMain444 HEVCMain444_10 HEVCMain444_12 HEVCSccMain HEVCSccMain10 HEVCSccMain444 HEVCSccMain444_10 AV1Profile0"
)
_ENCODED = (
    "H264ConstrainedBaseline H264Main H264High VP9Profile0 VP9Profile1 VP9Profile2 VP9Profile3 HEVCMain HEVCMain10 "
    "HEVCMain422_10 HEVCMain444 HEVCMain444_10 HEVCSccMain HEVCSccMain10 HEVCSccMain444 HEVCSccMain444_10 AV1Profile0"
)


def _opening(driver, result):
    return (
        f"libva info: Trying to open /usr/lib/dri/{driver}_drv_video.so\nlibva info: va_openDriver() returns {result}\n"
    )


def _init_failed(driver):
    return f"libva error: /usr/lib/dri/{driver}_drv_video.so init failed\n" + _opening(driver, 1)


def _with_attributes(*pairs):
    """As `vainfo -a` has them."""
    lines = ["vainfo: Supported config attributes per profile/entrypoint pair"]
    for profile, entry_point in (pair.split(":") for pair in pairs):
        lines += [f"VAProfile{profile}/VAEntrypoint{entry_point}", "    VAConfigAttribRTFormat : VA_RT_FORMAT_YUV420"]
        if entry_point.startswith("Enc"):
            lines += ["    VAConfigAttribRateControl : VA_RC_CQP", "                                VA_RC_CBR"]
        lines.append("")
    return "\n".join(lines)


# Like an Arc: a great many codecs, and encoders on the low-power entry point alone.
MANY_CODECS = _opening("iHD", 0) + vainfo_output(
    "None:VideoProc",
    "None:Stats",
    *(f"{profile}:VLD" for profile in _DECODED.split()),
    *(f"{profile}:EncSliceLP" for profile in _ENCODED.split()),
    "JPEGBaseline:EncPicture",
)
_H264 = {"vaapi", "VAProfileH264High", "VAProfileH264High-decode"}
_BOTH_WAYS = _H264 | {"VAProfileH264High-encode"}

# By what is special about it: the output, and the capabilities that it stands for.
SAMPLES = {
    "decodes only": (_opening("r600", 0) + vainfo_output("H264High:VLD", "None:VideoProc"), _H264),
    "encodes": (vainfo_output("H264High:VLD", "H264High:EncSlice"), _BOTH_WAYS),
    "encodes at low power": (vainfo_output("H264High:VLD", "H264High:EncSliceLP", "H264High:FEI"), _BOTH_WAYS),
    "lists attributes": (_with_attributes("H264High:VLD", "H264High:EncSlice"), _BOTH_WAYS),
    "second driver works": (_init_failed("iHD") + _opening("i965", 0) + vainfo_output("H264High:VLD"), _H264),
    "harmless error": ("error: can't connect to X server!\n" + vainfo_output("H264High:VLD"), _H264),
    "unknown profile": (vainfo_output("H264High:VLD") + "\n      <unknown profile> :\tVAEntrypointEncSlice", _H264),
    "no codec": (_opening("iHD", 0) + vainfo_output("None:VideoProc", "None:Stats"), set()),
    "empty list": (_opening("v4l2_request", 0) + vainfo_output(), set()),
    "driver fails": (_init_failed("iHD") + "vaInitialize failed with error code 1 (operation failed),exit\n", set()),
    "no driver": (_opening("radeonsi", -1), set()),
    "no access": ("Failed to open the given device!\n", set()),
}
