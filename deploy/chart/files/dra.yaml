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
  vaapi: [vaapi, VAProfileMPEG2Simple, VAProfileMPEG2Simple-decode, VAProfileMPEG2Simple-encode, VAProfileMPEG2Main,
    VAProfileMPEG2Main-decode, VAProfileMPEG2Main-encode, VAProfileMPEG4Simple, VAProfileMPEG4Simple-decode,
    VAProfileMPEG4Simple-encode, VAProfileMPEG4AdvancedSimple, VAProfileMPEG4AdvancedSimple-decode, VAProfileMPEG4AdvancedSimple-encode,
    VAProfileMPEG4Main, VAProfileMPEG4Main-decode, VAProfileMPEG4Main-encode, VAProfileH263Baseline, VAProfileH263Baseline-decode,
    VAProfileH263Baseline-encode, VAProfileJPEGBaseline, VAProfileJPEGBaseline-decode, VAProfileJPEGBaseline-encode,
    VAProfileH264Baseline, VAProfileH264Baseline-decode, VAProfileH264Baseline-encode, VAProfileH264ConstrainedBaseline,
    VAProfileH264ConstrainedBaseline-decode, VAProfileH264ConstrainedBaseline-encode, VAProfileH264Main,
    VAProfileH264Main-decode, VAProfileH264Main-encode, VAProfileH264High, VAProfileH264High-decode, VAProfileH264High-encode,
    VAProfileH264High10, VAProfileH264High10-decode, VAProfileH264High10-encode, VAProfileH264High422,
    VAProfileH264High422-decode, VAProfileH264High422-encode, VAProfileH264MultiviewHigh, VAProfileH264MultiviewHigh-decode,
    VAProfileH264MultiviewHigh-encode, VAProfileH264StereoHigh, VAProfileH264StereoHigh-decode, VAProfileH264StereoHigh-encode,
    VAProfileVC1Simple, VAProfileVC1Simple-decode, VAProfileVC1Simple-encode, VAProfileVC1Main, VAProfileVC1Main-decode,
    VAProfileVC1Main-encode, VAProfileVC1Advanced, VAProfileVC1Advanced-decode, VAProfileVC1Advanced-encode,
    VAProfileVP8Version0_3, VAProfileVP8Version0_3-decode, VAProfileVP8Version0_3-encode, VAProfileVP9Profile0,
    VAProfileVP9Profile0-decode, VAProfileVP9Profile0-encode, VAProfileVP9Profile1, VAProfileVP9Profile1-decode,
    VAProfileVP9Profile1-encode, VAProfileVP9Profile2, VAProfileVP9Profile2-decode, VAProfileVP9Profile2-encode,
    VAProfileVP9Profile3, VAProfileVP9Profile3-decode, VAProfileVP9Profile3-encode, VAProfileHEVCMain,
    VAProfileHEVCMain-decode, VAProfileHEVCMain-encode, VAProfileHEVCMain10, VAProfileHEVCMain10-decode,
    VAProfileHEVCMain10-encode, VAProfileHEVCMain12, VAProfileHEVCMain12-decode, VAProfileHEVCMain12-encode,
    VAProfileHEVCMain422_10, VAProfileHEVCMain422_10-decode, VAProfileHEVCMain422_10-encode, VAProfileHEVCMain422_12,
    VAProfileHEVCMain422_12-decode, VAProfileHEVCMain422_12-encode, VAProfileHEVCMain444, VAProfileHEVCMain444-decode,
    VAProfileHEVCMain444-encode, VAProfileHEVCMain444_10, VAProfileHEVCMain444_10-decode, VAProfileHEVCMain444_10-encode,
    VAProfileHEVCMain444_12, VAProfileHEVCMain444_12-decode, VAProfileHEVCMain444_12-encode, VAProfileHEVCSccMain,
    VAProfileHEVCSccMain-decode, VAProfileHEVCSccMain-encode, VAProfileHEVCSccMain10, VAProfileHEVCSccMain10-decode,
    VAProfileHEVCSccMain10-encode, VAProfileHEVCSccMain444, VAProfileHEVCSccMain444-decode, VAProfileHEVCSccMain444-encode,
    VAProfileHEVCSccMain444_10, VAProfileHEVCSccMain444_10-decode, VAProfileHEVCSccMain444_10-encode,
    VAProfileAV1Profile0, VAProfileAV1Profile0-decode, VAProfileAV1Profile0-encode, VAProfileAV1Profile1,
    VAProfileAV1Profile1-decode, VAProfileAV1Profile1-encode, VAProfileAV1Profile2, VAProfileAV1Profile2-decode,
    VAProfileAV1Profile2-encode, VAProfileVVCMain10, VAProfileVVCMain10-decode, VAProfileVVCMain10-encode,
    VAProfileVVCMultilayerMain10, VAProfileVVCMultilayerMain10-decode, VAProfileVVCMultilayerMain10-encode]
  v4l2: [capture, output, m2m, MJPG, JPEG, H264, HEVC, YUYV, UYVY, NV12, YU12, RGB3, GREY, H264-decode,
    H264-encode, HEVC-decode, HEVC-encode, VP8-decode, VP8-encode, VP9-decode, VP9-encode, AV1-decode,
    AV1-encode, MPG2-decode, MPG2-encode, MPG4-decode, MPG4-encode, MJPG-decode, MJPG-encode, JPEG-decode,
    JPEG-encode]
