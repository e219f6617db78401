# yaml-language-server: $schema=schema.json
presets: [fuse, tun, coral-usb]
devices:
  # devic.es/dri, devic.es/dri-VAProfileH264High, devic.es/dri-transcode and so on.
  - name: dri
    groups:
      - count: 10
        paths: [{path: /dev/dri/renderD*}]
    probes: [vaapi]
    require: [vaapi]
    expose:
      - VAProfileH264High*
      - {name: transcode, all: [VAProfileHEVCMain10-decode, VAProfileH264High-encode]}

  # The same stick in any port, always at /dev/zigbee.
  - name: zigbee
    groups:
      - match: {subsystem: tty, vendor: 10c4, product: ea60, attributes: {product: "*Zigbee*"}}
        mountPath: /dev/zigbee

  # A cable with no serial number, by the port that it is in.
  - name: power-meter
    groups:
      - match: {subsystem: tty, vendor: 1a86, product: "7523", port: 1-2}
        mountPath: /dev/meter
    env: {METER_BAUD: "9600"}
