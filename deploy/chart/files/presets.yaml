# The keys of each preset that the chart reads. Written by `make chart`.
amd-compute:
  groups:
  - {}
amd-npu:
  groups:
  - {}
bluetooth:
  groups:
  - {}
  mounts:
  - {path: /run/dbus/system_bus_socket}
can:
  groups:
  - match:
    - {subsystem: net}
coral-pcie:
  groups:
  - {}
coral-usb:
  groups:
  - {live: true}
dri:
  groups:
  - {}
  probes: [vaapi, vendor]
  expose: [intel, amd, nvidia, VAProfileH264High, VAProfileH264High-*, VAProfileHEVCMain, VAProfileHEVCMain-*,
    VAProfileHEVCMain10, VAProfileHEVCMain10-*, VAProfileVP9Profile0-decode, VAProfileAV1Profile0, VAProfileAV1Profile0-*]
dvb:
  groups:
  - {}
fuse:
  groups:
  - {}
gpio:
  groups:
  - {}
gpu:
  groups:
  - {}
  probes: [vendor]
hailo:
  groups:
  - {}
kvm:
  groups:
  - {}
npu:
  groups:
  - {}
nvidia:
  groups:
  - {nvidia: gpu}
  probes: [nvidia]
nvidia-mem:
  groups:
  - {nvidia: memory}
  probes: [nvidia]
  expose: []
rockchip:
  groups:
  - {}
rtl-sdr:
  live: true
  groups:
  - {}
serial:
  groups:
  - {}
sound:
  groups:
  - {}
tun:
  groups:
  - {}
uinput:
  groups:
  - {}
ups:
  live: true
  groups:
  - {}
v4l2-codec:
  groups:
  - {}
  probes: [v4l2]
  expose: [H264-*, HEVC-*]
video:
  groups:
  - {}
  probes: [v4l2]
  expose: [MJPG, H264]
zigbee:
  groups:
  - {}
zwave:
  groups:
  - {}
