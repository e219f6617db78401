# For DeviceClasses: what the presets expose, and what the probes can report. Written by `make chart`.
presets:
  dri:
    expose: [VAProfileH264High, VAProfileH264High-*, VAProfileHEVCMain, VAProfileHEVCMain-*, VAProfileHEVCMain10,
      VAProfileHEVCMain10-*, VAProfileVP9Profile0-decode, VAProfileAV1Profile0, VAProfileAV1Profile0-*]
  nvidia-mem:
    expose: []
    memory: true
  v4l2-codec:
    expose: [H264-*, HEVC-*]
  video:
    expose: [MJPG, H264]
known:
  vaapi: [vaapi, VAProfileMPEG2Simple, VAProfileMPEG2Simple-decode, VAProfileMPEG2Simple-encode, VAProfileMPEG2Simple-encode-cqp,
    VAProfileMPEG2Main, VAProfileMPEG2Main-decode, VAProfileMPEG2Main-encode, VAProfileMPEG2Main-encode-cqp,
    VAProfileMPEG4Simple, VAProfileMPEG4Simple-decode, VAProfileMPEG4Simple-encode, VAProfileMPEG4Simple-encode-cqp,
    VAProfileMPEG4AdvancedSimple, VAProfileMPEG4AdvancedSimple-decode, VAProfileMPEG4AdvancedSimple-encode,
    VAProfileMPEG4AdvancedSimple-encode-cqp, VAProfileMPEG4Main, VAProfileMPEG4Main-decode, VAProfileMPEG4Main-encode,
    VAProfileMPEG4Main-encode-cqp, VAProfileH263Baseline, VAProfileH263Baseline-decode, VAProfileH263Baseline-encode,
    VAProfileH263Baseline-encode-cqp, VAProfileJPEGBaseline, VAProfileJPEGBaseline-decode, VAProfileJPEGBaseline-encode,
    VAProfileJPEGBaseline-encode-cqp, VAProfileH264Baseline, VAProfileH264Baseline-decode, VAProfileH264Baseline-encode,
    VAProfileH264Baseline-encode-cqp, VAProfileH264ConstrainedBaseline, VAProfileH264ConstrainedBaseline-decode,
    VAProfileH264ConstrainedBaseline-encode, VAProfileH264ConstrainedBaseline-encode-cqp, VAProfileH264Main,
    VAProfileH264Main-decode, VAProfileH264Main-encode, VAProfileH264Main-encode-cqp, VAProfileH264High,
    VAProfileH264High-decode, VAProfileH264High-encode, VAProfileH264High-encode-cqp, VAProfileH264High10,
    VAProfileH264High10-decode, VAProfileH264High10-encode, VAProfileH264High10-encode-cqp, VAProfileH264High422,
    VAProfileH264High422-decode, VAProfileH264High422-encode, VAProfileH264High422-encode-cqp, VAProfileH264MultiviewHigh,
    VAProfileH264MultiviewHigh-decode, VAProfileH264MultiviewHigh-encode, VAProfileH264MultiviewHigh-encode-cqp,
    VAProfileH264StereoHigh, VAProfileH264StereoHigh-decode, VAProfileH264StereoHigh-encode, VAProfileH264StereoHigh-encode-cqp,
    VAProfileVC1Simple, VAProfileVC1Simple-decode, VAProfileVC1Simple-encode, VAProfileVC1Simple-encode-cqp,
    VAProfileVC1Main, VAProfileVC1Main-decode, VAProfileVC1Main-encode, VAProfileVC1Main-encode-cqp, VAProfileVC1Advanced,
    VAProfileVC1Advanced-decode, VAProfileVC1Advanced-encode, VAProfileVC1Advanced-encode-cqp, VAProfileVP8Version0_3,
    VAProfileVP8Version0_3-decode, VAProfileVP8Version0_3-encode, VAProfileVP8Version0_3-encode-cqp, VAProfileVP9Profile0,
    VAProfileVP9Profile0-decode, VAProfileVP9Profile0-encode, VAProfileVP9Profile0-encode-cqp, VAProfileVP9Profile1,
    VAProfileVP9Profile1-decode, VAProfileVP9Profile1-encode, VAProfileVP9Profile1-encode-cqp, VAProfileVP9Profile2,
    VAProfileVP9Profile2-decode, VAProfileVP9Profile2-encode, VAProfileVP9Profile2-encode-cqp, VAProfileVP9Profile3,
    VAProfileVP9Profile3-decode, VAProfileVP9Profile3-encode, VAProfileVP9Profile3-encode-cqp, VAProfileHEVCMain,
    VAProfileHEVCMain-decode, VAProfileHEVCMain-encode, VAProfileHEVCMain-encode-cqp, VAProfileHEVCMain10,
    VAProfileHEVCMain10-decode, VAProfileHEVCMain10-encode, VAProfileHEVCMain10-encode-cqp, VAProfileHEVCMain12,
    VAProfileHEVCMain12-decode, VAProfileHEVCMain12-encode, VAProfileHEVCMain12-encode-cqp, VAProfileHEVCMain422_10,
    VAProfileHEVCMain422_10-decode, VAProfileHEVCMain422_10-encode, VAProfileHEVCMain422_10-encode-cqp,
    VAProfileHEVCMain422_12, VAProfileHEVCMain422_12-decode, VAProfileHEVCMain422_12-encode, VAProfileHEVCMain422_12-encode-cqp,
    VAProfileHEVCMain444, VAProfileHEVCMain444-decode, VAProfileHEVCMain444-encode, VAProfileHEVCMain444-encode-cqp,
    VAProfileHEVCMain444_10, VAProfileHEVCMain444_10-decode, VAProfileHEVCMain444_10-encode, VAProfileHEVCMain444_10-encode-cqp,
    VAProfileHEVCMain444_12, VAProfileHEVCMain444_12-decode, VAProfileHEVCMain444_12-encode, VAProfileHEVCMain444_12-encode-cqp,
    VAProfileHEVCSccMain, VAProfileHEVCSccMain-decode, VAProfileHEVCSccMain-encode, VAProfileHEVCSccMain-encode-cqp,
    VAProfileHEVCSccMain10, VAProfileHEVCSccMain10-decode, VAProfileHEVCSccMain10-encode, VAProfileHEVCSccMain10-encode-cqp,
    VAProfileHEVCSccMain444, VAProfileHEVCSccMain444-decode, VAProfileHEVCSccMain444-encode, VAProfileHEVCSccMain444-encode-cqp,
    VAProfileHEVCSccMain444_10, VAProfileHEVCSccMain444_10-decode, VAProfileHEVCSccMain444_10-encode,
    VAProfileHEVCSccMain444_10-encode-cqp, VAProfileAV1Profile0, VAProfileAV1Profile0-decode, VAProfileAV1Profile0-encode,
    VAProfileAV1Profile0-encode-cqp, VAProfileAV1Profile1, VAProfileAV1Profile1-decode, VAProfileAV1Profile1-encode,
    VAProfileAV1Profile1-encode-cqp, VAProfileAV1Profile2, VAProfileAV1Profile2-decode, VAProfileAV1Profile2-encode,
    VAProfileAV1Profile2-encode-cqp, VAProfileVVCMain10, VAProfileVVCMain10-decode, VAProfileVVCMain10-encode,
    VAProfileVVCMain10-encode-cqp, VAProfileVVCMultilayerMain10, VAProfileVVCMultilayerMain10-decode,
    VAProfileVVCMultilayerMain10-encode, VAProfileVVCMultilayerMain10-encode-cqp]
  v4l2: [capture, output, m2m, codec, MJPG, JPEG, H264, HEVC, YUYV, UYVY, NV12, YU12, RGB3, GREY, H264-decode,
    H264-encode, H264-decode-stateful, H264-decode-stateless, H264-encode-stateful, HEVC-decode, HEVC-encode,
    HEVC-decode-stateful, HEVC-decode-stateless, HEVC-encode-stateful, VP8-decode, VP8-encode, VP8-decode-stateful,
    VP8-decode-stateless, VP8-encode-stateful, VP9-decode, VP9-encode, VP9-decode-stateful, VP9-decode-stateless,
    VP9-encode-stateful, AV1-decode, AV1-encode, AV1-decode-stateful, AV1-decode-stateless, AV1-encode-stateful,
    MPG2-decode, MPG2-encode, MPG2-decode-stateful, MPG2-decode-stateless, MPG2-encode-stateful, MPG4-decode,
    MPG4-encode, MPG4-decode-stateful, MPG4-decode-stateless, MPG4-encode-stateful, MJPG-decode, MJPG-encode,
    MJPG-decode-stateful, MJPG-decode-stateless, MJPG-encode-stateful, JPEG-decode, JPEG-encode, JPEG-decode-stateful,
    JPEG-decode-stateless, JPEG-encode-stateful]
  rocm: [min-4GiB, min-8GiB, min-12GiB, min-16GiB, min-24GiB, min-32GiB, min-48GiB, min-80GiB, min-128GiB]
  alsa: [capture, playback]
