# yaml-language-server: $schema=schema.json
# A GPU for transcoding, and a Zigbee stick.
presets: [dri, zigbee]
