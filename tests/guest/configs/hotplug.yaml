# One agent serves many tests, because starting one under emulation is slow.
presets: [coral-usb, dri, sound, video]
devices:
  - name: stick
    groups:
      - match: {subsystem: tty, vendor: "0403", product: "6001", serial: STICK}
        mountPath: /dev/stick
  - name: twins
    groups:
      - match: {subsystem: tty, vendor: "0403", product: "6001", serial: TWIN}
        mountPath: /dev/twin
  - name: low-latency
    groups:
      - match: {subsystem: tty, serial: TUNED, attributes: {latency_timer: "1"}}
  - name: by-property
    groups:
      - match: {subsystem: tty, properties: {ID_SERIAL_SHORT: KNOWN}}
  - name: live-stick
    groups:
      - match: {subsystem: tty, vendor: "0403", product: "6001", serial: LIVE}
        live: true
        mountPath: /dev/stick/tty
