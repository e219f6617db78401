# What `auto` stands for: each preset with the keys that it adds. Written by `make chart`.
zigbee:
  probes: [serial]
zwave:
  probes: [serial]
serial:
  probes: [serial]
can: {}
coral-usb: {}
coral-pcie: {}
hailo: {}
npu: {}
amd-npu: {}
nvidia: {}
dri: {}
amd-compute: {}
rockchip: {}
gpu: {}
v4l2-codec: {}
video: {}
sound: {}
rtl-sdr: {}
dvb: {}
fuse: {}
tun: {}
kvm: {}
