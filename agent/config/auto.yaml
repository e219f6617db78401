# What `presets: [auto]` stands for: these presets, with `auto: true` and the keys given here.
# A device that several may hold is offered by each that finds it. One with a single holder goes to the first.

zigbee: {probes: [serial]}
zwave: {probes: [serial]}
serial: {probes: [serial]}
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

# An RTL-SDR stick is a TV tuner too.
rtl-sdr: {}
dvb: {}

fuse: {}
tun: {}
kvm: {}
