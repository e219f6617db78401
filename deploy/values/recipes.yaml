# The resources that the pods in deploy/examples ask for. Keep those that you need. See docs/recipes.md.
portable: true
# This is added to `config`, so the resources of your other values stay.
config-recipes:
  presets: [dri, coral-usb, zigbee, zwave, rtl-sdr, ups, video, sound]
  # Put in your own ids. `kubectl devices suggest` prints those of hardware that is not offered yet.
  devices:
    # Offered even while the printer is off.
    - name: printer
      groups:
        - match: {subsystem: tty, vendor: "1a86", product: "7523"}
          live: all
          mountPath: /dev/printer/tty
    - name: gps
      groups:
        - match: {subsystem: tty, vendor: "1546", product: "01a8"}
          mountPath: /dev/gps0
