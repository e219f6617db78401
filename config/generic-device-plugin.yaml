# yaml-language-server: $schema=schema.json
# Uses only what generic-device-plugin also understands.
domain: squat.ai
devices:
  - name: tun
    groups:
      - count: 100
        paths: [{path: /dev/net/tun}]
  - name: microphone
    groups:
      - paths:
          - {path: /dev/snd/controlC*, mountPath: /dev/snd/controlC0}
          - {path: /dev/snd/pcmC*D0c, mountPath: /dev/snd/pcmC0D0c}
  - name: radio
    groups:
      - usb: [{vendor: 0bda, product: "2838"}]
