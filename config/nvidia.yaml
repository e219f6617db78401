# yaml-language-server: $schema=schema.json
# Each GPU serves up to four pods that ask for nvidia.com/gpu, or pods that ask for memory, but not both at once.
presets: [nvidia-mem]
devices:
  - {name: nvidia.com/gpu, preset: nvidia, count: 4}
