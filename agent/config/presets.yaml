# Each entry is a resource as in a config's `devices`, plus a summary for --help.
# A match's subsystems are part of its device IDs, so they must not change.

dri:
  summary: GPUs where VA-API works, 10 containers each, with names for the common codecs
  groups:
    - {count: 10, match: {subsystem: drm}}
  probes: [vaapi]
  require: [vaapi]
  expose:
    - VAProfileH264High
    - VAProfileH264High-*
    - VAProfileHEVCMain
    - VAProfileHEVCMain-*
    - VAProfileHEVCMain10
    - VAProfileHEVCMain10-*
    - VAProfileVP9Profile0-decode
    - VAProfileAV1Profile0
    - VAProfileAV1Profile0-*

serial:
  summary: each port of a USB serial adapter
  groups:
    - match: {subsystem: tty, interface: "*"}

zigbee:
  summary: Zigbee sticks, as /dev/zigbee
  groups:
    - mountPath: /dev/zigbee
      match:
        - {subsystem: tty, vendor: 1cf1, product: "0030"} # ConBee II
        - {subsystem: tty, vendor: "0451", product: "16[ac]8"} # CC2531, CC2538
        - {subsystem: tty, vendor: 303a, product: 831a} # Connect ZBT-2
        - {subsystem: tty, vendor: 10c4, product: 8a2a, interface: "01"} # HUSBZB-1
        # The others use generic serial chips, so only the product string tells.
        - {subsystem: tty, attributes: {product: "*[Zz][Ii][Gg][Bb][Ee][Ee]*"}, interface: "*"}
        - {subsystem: tty, vendor: "0403", product: "6015", attributes: {product: "*ConBee*"}}
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*SkyConnect*"}}
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*SLZB*"}}
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*Dongle*MG2[14]*"}}
        - {subsystem: tty, attributes: {product: "*ZBT-[12]*"}, interface: "*"}

zwave:
  summary: Z-Wave sticks, as /dev/zwave
  groups:
    - mountPath: /dev/zwave
      match:
        - {subsystem: tty, vendor: "0658", product: "0200"} # 500 series
        - {subsystem: tty, vendor: 10c4, product: 8a2a, interface: "00"} # HUSBZB-1
        - {subsystem: tty, vendor: 303a, product: "4001", attributes: {product: "*ZWA-2*"}}
        # Not the two-port HUSBZB-1, whatever its product string says.
        - {subsystem: tty, product: "[^8]*", attributes: {product: "*[Zz]-[Ww][Aa][Vv][Ee]*"}, interface: "*"}
        - {subsystem: tty, product: "[^8]*", attributes: {product: "*[Zz][Ww][Aa][Vv][Ee]*"}, interface: "*"}

video:
  summary: cameras and capture cards, without their metadata nodes
  groups:
    - match: {subsystem: video4linux}
  probes: [v4l2]
  require: [capture]
  expose: [MJPG, H264]

sound:
  summary: each sound card, with all its nodes
  groups:
    - match: {subsystem: sound}
  extraDevices:
    - {path: /dev/snd/timer, optional: true}

fuse:
  summary: /dev/fuse, for 100 containers
  groups:
    - {count: 100, paths: [{path: /dev/fuse}]}

tun:
  summary: /dev/net/tun, for 100 containers
  groups:
    - {count: 100, paths: [{path: /dev/net/tun}]}

kvm:
  summary: /dev/kvm, for 100 containers
  groups:
    - {count: 100, paths: [{path: /dev/kvm}]}
  extraDevices:
    - {path: /dev/vhost-net, optional: true}

coral-usb:
  summary: each Coral USB Accelerator, cold or warm; opens every device on its USB bus
  groups:
    - wholeBus: true
      match:
        - {subsystem: usb, vendor: 1a6e, product: 089a}
        - {subsystem: usb, vendor: 18d1, product: "9302"}

coral-pcie:
  summary: each Coral on PCIe or M.2
  groups:
    - match: {subsystem: apex}

hailo:
  summary: each Hailo-8, -10H or -15L
  groups:
    - match: {subsystem: "hailo*"}

rtl-sdr:
  summary: each RTL-SDR receiver, as its raw USB node
  groups:
    # libusb finds a device through sysfs and opens its current address, so after a replug the pod must be replaced.
    - match: {subsystem: usb, vendor: 0bda, product: "283[28]"}

npu:
  summary: each Intel NPU, for 4 containers
  groups:
    - {count: 4, match: {subsystem: accel, vendor: "8086"}}

amd-compute:
  summary: each AMD GPU with /dev/kfd, for ROCm, 4 containers each
  groups:
    - {count: 4, match: {subsystem: drm, vendor: "1002"}}
  extraDevices:
    - {path: /dev/kfd}

rockchip:
  summary: Rockchip's codecs, RGA, GPU and NPU on the vendor kernel, for 10 containers
  groups:
    - {count: 10, paths: [{path: /dev/mpp_service}]}
  extraDevices:
    - {path: /dev/rga, optional: true}
    - {path: /dev/dma_heap/*, optional: true}
    - {path: /dev/dri, expand: true, optional: true}
    - {path: /dev/mali0, optional: true}

v4l2-codec:
  summary: V4L2 memory-to-memory codecs, as on a Raspberry Pi, 4 containers each
  groups:
    - count: 4
      match:
        - {subsystem: video4linux}
        # Stateless decoders are driven through a media node.
        - {subsystem: media}
  probes: [v4l2]
  require: [m2m]
  expose: ["H264-*", "HEVC-*"]

gpio:
  summary: each GPIO chip
  groups:
    - match: {subsystem: gpio}

nvidia:
  summary: each NVIDIA GPU or MIG instance
  groups:
    - nvidia: gpu
  probes: [nvidia]
  extraDevices: &control
    - {path: /dev/nvidiactl}
    - {path: /dev/nvidia-uvm, optional: true}
    - {path: /dev/nvidia-uvm-tools, optional: true}
    - {path: /dev/nvidia-modeset, optional: true}
  # CUDA images look in /usr/local/nvidia. These are given only where the agent can see them.
  mounts: &driver
    - {path: /usr/lib/*-linux-gnu/libcuda.so*, mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: /usr/lib/*-linux-gnu/libnvcuvid.so*, mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: /usr/lib/*-linux-gnu/libnvidia-*.so*, mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: /usr/lib64/libcuda.so*, mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: /usr/lib64/libnvcuvid.so*, mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: /usr/lib64/libnvidia-*.so*, mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: /usr/bin/nvidia-smi, mountPath: /usr/local/nvidia/bin/, readOnly: true, optional: true}

nvidia-mem:
  summary: NVIDIA GPUs by the GiB of memory; the share is not enforced
  groups:
    - nvidia: memory
  probes: [nvidia]
  expose: []
  extraDevices: *control
  mounts: *driver
