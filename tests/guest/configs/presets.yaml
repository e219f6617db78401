# Apart from hotplug.yaml, because so many matches slow each scan under emulation.
presets: [dri, fuse, kvm, rtl-sdr, serial, tun, uinput, v4l2-codec, zigbee, zwave]
devices:
  - name: virtio-gpu
    groups:
      - match: {subsystem: drm, vendor: 1af4}
    probes: [pci]
  # The coral-usb tests cover live USB devices.
  - {name: rtl-sdr, live: false}
