# yaml-language-server: $schema=schema.json
# Devices that come and go under a running container. See docs/live.md.
devices:
  # Offered even while the printer is off.
  - name: printer
    groups:
      - match: {subsystem: tty, vendor: 1a86, product: "7523"}
        live: all
        mountPath: /dev/printer/tty
  # This preset is live by itself: a pod finds its Coral at each new address, and can open no other USB device.
  - preset: coral-usb
