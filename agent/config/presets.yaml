# Each entry is a resource as in a config's `devices`, plus a summary for --help.
# A match's subsystems are part of its device IDs, so they must not change.

dri:
  summary: GPUs where VA-API works, 10 containers each, with names for the vendor and the common codecs
  interchangeable: true
  groups:
    - count: 10
      match: {subsystem: drm}
      ifNone:
        reason: this node has no GPU
        remedy: load the GPU's kernel driver, and boot without nomodeset
  probes: [vaapi, vendor]
  require: [vaapi]
  expose:
    - intel
    - amd
    - nvidia
    - VAProfileH264High
    - VAProfileH264High-*
    - VAProfileHEVCMain
    - VAProfileHEVCMain-*
    - VAProfileHEVCMain10
    - VAProfileHEVCMain10-*
    - VAProfileVP9Profile0-decode
    - VAProfileAV1Profile0
    - VAProfileAV1Profile0-*

gpu:
  summary: each real GPU's render node, 10 containers each, with names for the vendor
  interchangeable: true
  groups:
    - count: 10
      # A board's display controller has only a card node.
      match: {subsystem: drm, properties: {DEVNAME: /dev/dri/renderD*}}
      gpu: true
      ifNone:
        reason: this node has no GPU with a render node
        remedy: load the GPU's kernel driver (v3d on a Raspberry Pi, panfrost or panthor for a Mali)
  probes: [vendor]

serial:
  summary: each port of a USB serial adapter
  groups:
    - match: {subsystem: tty, interface: "*"}
      ifNone:
        reason: no USB serial adapter is plugged in
        remedy: plug one in, or load its driver (cdc_acm, cp210x, ch341 or ftdi_sio)

zigbee:
  summary: Zigbee sticks, as /dev/zigbee
  groups:
    - mountPath: /dev/zigbee
      match:
        - {subsystem: tty, vendor: 1cf1, product: "0030"} # ConBee II
        - {subsystem: tty, vendor: "0451", product: "16[ac]8"} # CC2531, CC2538
        - {subsystem: tty, vendor: "0451", product: bef3, interface: "00"} # LaunchPad; its other port is the debugger's
        - {subsystem: tty, vendor: 303a, product: 831a} # Connect ZBT-2
        - {subsystem: tty, vendor: 10c4, product: 8a2a, interface: "01"} # HUSBZB-1
        # The others use generic serial chips, so only their strings tell.
        - {subsystem: tty, interface: "*", attributes: {product: "*[Zz][Ii][Gg][Bb][Ee][Ee]*"}}
        - {subsystem: tty, interface: "*", attributes: {product: "*ZBT-[12]*"}}
        - {subsystem: tty, interface: "*", attributes: {product: &zigate "*[Zz][Ii][Gg][Aa][Tt][Ee]*"}}
        - {subsystem: tty, interface: "*", attributes: {manufacturer: *zigate}}
        - {subsystem: tty, interface: "*", attributes: {product: &zigstar "*[Zz][Ii][Gg][Ss][Tt][Aa][Rr]*"}}
        - {subsystem: tty, interface: "*", attributes: {manufacturer: *zigstar}}
        - {subsystem: tty, interface: "*", attributes: {product: &tubeszb "*[Tt][Uu][Bb][Ee][Ss][Zz][Bb]*"}}
        - {subsystem: tty, interface: "*", attributes: {manufacturer: *tubeszb}}
        - {subsystem: tty, vendor: "0403", product: "6015", attributes: {product: "*[Cc]on[Bb]ee*"}}
        - {subsystem: tty, vendor: "0403", product: "6015", attributes: {product: &zzh "*[Ee]lectrolama*"}}
        - {subsystem: tty, vendor: "0403", product: "6015", attributes: {manufacturer: *zzh}}
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*SkyConnect*"}}
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*[Ss][Ll][Zz][Bb]*"}}
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*slae.sh*"}}
        # Sonoff's newer sticks name only their chip. Its Z-Wave stick has a ZG23.
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*Dongle*MG2[14]*"}}
        - {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*Dongle*CC26*"}}
      ifNone:
        reason: no known Zigbee stick is plugged in
        remedy: plug it in; a stick that does not name itself needs a match of its own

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
      ifNone:
        reason: no known Z-Wave stick is plugged in
        remedy: plug it in; a stick that does not name itself needs a match of its own

video:
  summary: cameras and capture cards, without their files for metadata
  groups:
    - match: {subsystem: video4linux}
      ifNone:
        reason: no camera or capture card is plugged in
        remedy: plug one in, or load its driver (uvcvideo for a USB camera)
  probes: [v4l2]
  require: [capture]
  expose: [MJPG, H264]

sound:
  summary: each sound card, with all its device files
  groups:
    - match: {subsystem: sound}
      ifNone:
        reason: this node has no sound card
        remedy: plug one in, or load its driver (snd_usb_audio or snd_hda_intel)
  extraDevices:
    - {path: /dev/snd/timer, optional: true}

fuse:
  summary: /dev/fuse, for 100 containers
  interchangeable: true
  groups:
    - count: 100
      paths: [{path: /dev/fuse}]
      ifNone:
        reason: this node has no FUSE (/dev/fuse does not exist)
        remedy: run `modprobe fuse` on the host

tun:
  summary: /dev/net/tun, for 100 containers
  interchangeable: true
  groups:
    - count: 100
      paths: [{path: /dev/net/tun}]
      ifNone:
        reason: this node has no TUN (/dev/net/tun does not exist)
        remedy: run `modprobe tun` on the host

kvm:
  summary: /dev/kvm, for 100 containers
  interchangeable: true
  groups:
    - count: 100
      paths: [{path: /dev/kvm}]
      ifNone:
        reason: this node has no KVM (/dev/kvm does not exist)
        remedy: turn on virtualisation in the firmware, and load kvm_intel or kvm_amd
  extraDevices:
    - {path: /dev/vhost-net, optional: true}

coral-usb:
  summary: each Coral USB Accelerator, cold or warm
  interchangeable: true
  groups:
    - live: true
      match:
        - {subsystem: usb, vendor: 1a6e, product: 089a}
        - {subsystem: usb, vendor: 18d1, product: "9302"}
      ifNone:
        reason: no Coral USB Accelerator is plugged in
        remedy: plug one in, and give it enough power

coral-pcie:
  summary: each Coral on PCIe or M.2
  interchangeable: true
  groups:
    - match: {subsystem: apex}
      ifNone:
        reason: this node has no Coral on PCIe or M.2
        remedy: if one is fitted, install its driver (gasket and apex)

hailo:
  summary: each Hailo-8, -10H or -15L
  interchangeable: true
  groups:
    - match: {subsystem: "hailo*"}
      ifNone:
        reason: this node has no Hailo accelerator
        remedy: if one is fitted, install HailoRT's PCIe driver

rtl-sdr:
  summary: each RTL-SDR receiver, live, as its raw USB file
  live: true
  groups:
    - match: {subsystem: usb, vendor: 0bda, product: "283[28]"}
      ifNone:
        reason: no known RTL-SDR receiver is plugged in
        remedy: plug it in; one with other ids than 0bda:2832 or 0bda:2838 needs a match of its own

ups:
  summary: each UPS on USB, live, as its raw USB file; its holder can cut the power
  live: true
  groups:
    - match:
        - {subsystem: usb, vendor: 051d, product: "000?"} # APC
        - {subsystem: usb, vendor: "0463"} # Eaton, MGE
        - {subsystem: usb, vendor: "0592", product: "000[24]"} # Powerware
        - {subsystem: usb, vendor: "0764", product: "0[056]0[15]"} # CyberPower
        - {subsystem: usb, vendor: 09ae, product: "[0-4][03][0-3]?"} # Tripp Lite
        - {subsystem: usb, vendor: 06da} # Phoenixtec, which makes many brands' units
        - {subsystem: usb, vendor: 10af, product: "000?"} # Liebert
        - {subsystem: usb, vendor: 0d9f, product: "00[0a]?"} # Powercom
        - {subsystem: usb, vendor: 1cb0, product: "003[258]"} # Legrand
        - {subsystem: usb, vendor: 2e66, product: "0[23]0?"} # Salicru
        - {subsystem: usb, vendor: "0665", product: "5161"} # Units that speak Megatec's protocol
        # These vendors make much else.
        - {subsystem: usb, vendor: 03f0, product: "1f0[12689a]"} # HP
        - {subsystem: usb, vendor: 03f0, product: "1fe[0-35-8]"}
        - {subsystem: usb, vendor: 047c, product: ffff} # Dell
        - {subsystem: usb, vendor: 05dd, product: 041b} # Delta
      ifNone:
        reason: no known UPS is plugged in
        remedy: plug it in; one of another make needs a match of its own

npu:
  summary: each Intel NPU, for 4 containers
  interchangeable: true
  groups:
    - count: 4
      match: {subsystem: accel, vendor: "8086"}
      ifNone:
        reason: this node has no Intel NPU
        remedy: if the CPU has one, load intel_vpu and install its firmware

amd-npu:
  summary: each AMD Ryzen AI NPU, for 4 containers
  interchangeable: true
  groups:
    - count: 4
      match: {subsystem: accel, vendor: "1022"}
      ifNone:
        reason: this node has no AMD NPU
        remedy: if the CPU has one, load amdxdna and install its firmware

amd-compute:
  summary: each AMD GPU or partition that ROCm can use, with /dev/kfd, 4 containers each
  interchangeable: true
  groups:
    - count: 4
      match: {subsystem: drm}
      kfd: true
      ifNone:
        reason: this node has no AMD GPU that ROCm can use
        remedy: if it has one, load the amdgpu driver
  extraDevices:
    - {path: /dev/kfd}

rockchip:
  summary: Rockchip's codecs, RGA, GPU and NPU on the vendor kernel, for 10 containers
  interchangeable: true
  groups:
    - count: 10
      paths: [{path: /dev/mpp_service}]
      ifNone:
        reason: this node has no Rockchip codec (/dev/mpp_service does not exist)
        remedy: boot the vendor's kernel; on a mainline kernel, use the v4l2-codec preset
  extraDevices:
    - {path: /dev/rga, optional: true}
    - {path: /dev/dma_heap/*, optional: true}
    - {path: /dev/dri, expand: true, optional: true}
    - {path: /dev/mali0, optional: true}

v4l2-codec:
  summary: V4L2 memory-to-memory codecs, as on a Raspberry Pi, 4 containers each
  interchangeable: true
  groups:
    - count: 4
      match:
        - {subsystem: video4linux}
        # Stateless decoders are driven through a media node.
        - {subsystem: media}
      ifNone:
        reason: this node has no V4L2 codec
        remedy: load its driver (bcm2835_codec on a Raspberry Pi 4)
  probes: [v4l2]
  require: [codec]
  expose: ["H264-*", "HEVC-*"]
  extraDevices:
    # Programs get a stateless decoder's buffers here.
    - {path: /dev/dma_heap/*, optional: true}

gpio:
  summary: each GPIO chip, but not those known to have a board's own lines
  groups:
    - match: {subsystem: gpio}
      split: true
      ifNone:
        reason: this node has no GPIO chip
        remedy: load the driver of the board's GPIO controller
  # A pod that drives their lines can cut the power of the board, its SD card or its radio.
  exclude:
    - {driver: brcmstb-gpio} # Raspberry Pi 5, whose header is on pinctrl-rp1
    - {driver: raspberrypi-exp-gpio} # Raspberry Pi 3 and 4
    - {driver: brcmvirt-gpio}
    # Power management chips. The lines hang below a driver of their own on some kernels, and on others below the chip's.
    - {driver: rk805-pinctrl}
    - {driver: rk808}
    - {driver: rk8xx-*}
    - {driver: axp20x-*}
    - {driver: max77620*}
    - {driver: qcom-spmi-gpio}
    - {driver: pmic-spmi}
    - {driver: crystal_cove_*}
    - {driver: intel_soc_pmic_*}
    - {driver: bxt_wcove_gpio}
    - {driver: BXTWC PMIC}

dvb:
  summary: each DVB tuner, with all its device files
  groups:
    - match: {subsystem: dvb}
      split: true
      ifNone:
        reason: no DVB tuner is plugged in
        remedy: plug one in, or load its driver and install its firmware

can:
  summary: each CAN interface, which moves into its pod
  groups:
    - match: {subsystem: net, attributes: {type: "280"}}
      ifNone:
        reason: this node has no CAN interface
        remedy: plug an adapter in, or load its driver (gs_usb, peak_usb or mcp251x)
  # A pod keeps the name that it was told. After a reboot that may be another adapter's, on another bus.
  waitForDevice: true

bluetooth:
  summary: each Bluetooth adapter, with the host's D-Bus socket, through which a pod can control the host
  groups:
    - match: {subsystem: bluetooth}
      ifNone:
        reason: this node has no Bluetooth adapter
        remedy: plug one in, or load its driver (btusb) and install its firmware
  mounts:
    # A program that speaks HCI itself does without it.
    - {path: /run/dbus/system_bus_socket, readOnly: true, optional: true}

uinput:
  summary: /dev/uinput, for 100 containers; each can then type on the host's console
  interchangeable: true
  groups:
    - count: 100
      paths: [{path: /dev/uinput}]
      ifNone:
        reason: this node has no uinput (/dev/uinput does not exist)
        remedy: run `modprobe uinput` on the host

nvidia:
  summary: each NVIDIA GPU or MIG instance
  interchangeable: true
  groups:
    - nvidia: gpu
  probes: [nvidia]
  extraDevices: &control
    # Under the GPU operator they are found in the driver's own /dev.
    - {path: /dev/nvidiactl, mountPath: /dev/}
    - {path: /dev/nvidia-uvm, mountPath: /dev/, optional: true}
    - {path: /dev/nvidia-uvm-tools, mountPath: /dev/, optional: true}
    - {path: /dev/nvidia-modeset, mountPath: /dev/, optional: true}
  mounts: &driver
    # CUDA images look in /usr/local/nvidia.
    - {path: "/{nvidia-lib}/libcuda.so*", mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/libnvcuvid.so*", mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/libnvidia-*.so*", mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/lib*GL*_nvidia.so*", mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/libnvoptix.so*", mountPath: /usr/local/nvidia/lib64/, readOnly: true, optional: true}
    - {path: "/{nvidia-bin}/nvidia-smi", mountPath: /usr/local/nvidia/bin/, readOnly: true, optional: true}
    # Debian's and Ubuntu's loaders look in /usr/lib unasked. LD_LIBRARY_PATH would replace the image's own.
    - {path: "/{nvidia-lib}/libcuda.so*", mountPath: /usr/lib/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/libnvcuvid.so*", mountPath: /usr/lib/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/libnvidia-*.so*", mountPath: /usr/lib/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/lib*GL*_nvidia.so*", mountPath: /usr/lib/, readOnly: true, optional: true}
    - {path: "/{nvidia-lib}/libnvoptix.so*", mountPath: /usr/lib/, readOnly: true, optional: true}
    # Single files, so that the image's own drivers stay in sight.
    - path: "/{nvidia-share}/vulkan/icd.d/nvidia_icd.json"
      mountPath: /etc/vulkan/icd.d/
      readOnly: true
      optional: true
    - path: "/{nvidia-share}/vulkan/icd.d/nvidia_icd.*64.json"
      mountPath: /etc/vulkan/icd.d/
      readOnly: true
      optional: true
    - path: "/{nvidia-share}/vulkan/implicit_layer.d/nvidia_layers.json"
      mountPath: /etc/vulkan/implicit_layer.d/
      readOnly: true
      optional: true
    - path: "/{nvidia-share}/glvnd/egl_vendor.d/*nvidia*.json"
      mountPath: /usr/share/glvnd/egl_vendor.d/
      readOnly: true
      optional: true
    - path: "/{nvidia-share}/egl/egl_external_platform.d/*nvidia*.json"
      mountPath: /usr/share/egl/egl_external_platform.d/
      readOnly: true
      optional: true
    - path: "/{nvidia-share}/OpenCL/vendors/nvidia.icd"
      mountPath: /etc/OpenCL/vendors/
      readOnly: true
      optional: true
    - {path: "/{nvidia-share}/nvidia/nvoptix.bin", mountPath: /usr/share/nvidia/, readOnly: true, optional: true}
    - {path: "/{nvidia-named}/*", readOnly: true, optional: true}
    # GBM's back end, where Debian's and Red Hat's images look. {machine} is x86_64 or aarch64.
    - path: "/{nvidia-lib}/libnvidia-allocator.so.1"
      mountPath: "/usr/lib/{machine}-linux-gnu/gbm/nvidia-drm_gbm.so"
      readOnly: true
      optional: true
    - path: "/{nvidia-lib}/libnvidia-allocator.so.1"
      mountPath: /usr/lib64/gbm/nvidia-drm_gbm.so
      readOnly: true
      optional: true

nvidia-mem:
  summary: NVIDIA GPUs by the GiB of memory; only mps enforces the share
  interchangeable: true
  groups:
    - nvidia: memory
  probes: [nvidia]
  expose: []
  extraDevices: *control
  mounts: *driver
