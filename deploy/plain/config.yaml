domain: devic.es
presets: [dri]
devices: []
