# Configs for generic-device-plugin in the forms that its users write, made up for these tests. Each has a config
# `file` or the container's `args`, and `offers`: each resource's name, with the count of each of its groups.

- about: a large count
  file: |
    devices:
      - name: vsock
        groups:
          - count: 1000
            paths:
              - path: /dev/vhost-vsock
  offers: {devic.es/vsock: [1000]}

- about: globs of udev's links, comments, and entries that are commented out
  file: |
    ---
    # Cellar
    devices:
      - name: meter  # reads the gas
        groups:
          - paths:
              - path: /dev/serial/by-id/usb-Acme_Meter_*-if00-port0
                mountPath: /dev/ttyUSB0
      # - name: heating
      #   groups: []
      - name: 433mhz
        groups:
          - paths:
              - path: /dev/ttyAMA[0-3]
  offers: {devic.es/meter: [1], devic.es/433mhz: [1]}

- about: folders, a limit, optional paths and a mount
  file: |
    devices:
      - name: desktop
        groups:
          - count: 4
            paths:
              - {path: /dev/dri}
              - {path: /dev/uinput, limit: 8}
              - {path: /dev/sr0, optional: true, permissions: r}
              - {path: /run/udev/data, type: Mount, readOnly: true}
          - paths:
              - {path: /dev/snd/controlC1, mountPath: /dev/snd/controlC0}
  offers: {devic.es/desktop: [4, 1]}

- about: USB ids with quotes, and without them where YAML would read a number
  file: |
    devices:
      - name: scanner
        groups:
          - usb: [{vendor: "04a9", product: "1912"}]
          - usb: [{vendor: 04a9, product: 1913}]
  offers: {devic.es/scanner: [1, 1]}
  products: ["1912", "1913"]

- about: YAML in flags, and a domain without a dot
  args:
    - --domain
    - garage
    - --device
    - |
      name: gpio
      groups:
        - count: 2
          paths:
            - path: /dev/gpiochip0
    - --device
    - |
      name: stick
      groups:
        - usb:
            - vendor: 03e7
              product: 2485
  offers: {garage/gpio: [2], garage/stick: [1]}
  products: ["2485"]

- about: JSON in a flag
  args:
    - --domain=lab.example
    - '--device={"name": "rng", "groups": [{"count": 16, "paths": [{"path": "/dev/hwrng"}]}]}'
  offers: {lab.example/rng: [16]}
