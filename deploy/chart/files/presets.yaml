# What each preset needs. Written by `make chart`.
amd-compute: {}
coral-pcie: {}
coral-usb: {wholeBus: true}
dri:
  probes: [vaapi]
dvb: {}
fuse: {}
gpio: {}
hailo: {}
kvm: {}
npu: {}
nvidia:
  probes: [nvidia]
nvidia-mem:
  probes: [nvidia]
rockchip: {}
rtl-sdr: {}
serial: {}
sound: {}
tun: {}
uinput: {}
v4l2-codec:
  probes: [v4l2]
video:
  probes: [v4l2]
zigbee: {}
zwave: {}
