"""Values that both the chart and `check` must refuse, and values that both must take."""


def with_group(group):
    return f"config:\n  devices:\n    - name: gps\n      groups:\n        - {group}"


UNQUOTED = "Helm does not read that as text; put it in quotes"
REFUSED = {
    with_group("usb: [{vendor: 1546, product: 01a8}]"): (
        f':5: config.devices[0].groups[0].usb[0].vendor: got "1546": {UNQUOTED}'
    ),
    with_group("match: {Vendor: 0403}"): f'match.Vendor: got "0403": {UNQUOTED}',
    with_group("match: [{vendor: '1', product: 0e80}]"): f'match[0].product: got "0e80": {UNQUOTED}',
    with_group("match: {serial: N}"): UNQUOTED,
    with_group("match: tty"): "expected a mapping",
    "config: {devices: [{preset: serial, exclude: [{vendor: 0403}]}]}": f'exclude[0].vendor: got "0403": {UNQUOTED}',
    "config: {Presets: [fuse]}": 'config: the chart has no value "Presets"; did you mean presets?',
    "config: {listen: ':1'}": 'no value "listen"',
    "config: {presets: ''}": "no such preset",
    "config: {domain: ''}": "expected a lower-case DNS name",
    "heal: true\nnodeselector: {}": ':2: the chart has no value "nodeselector"; did you mean nodeSelector?',
    "image: {}\nversion: 1": 'no value "version"',
    "image: {tags: a}": 'image: the chart has no value "tags"; did you mean tag?',
    "restricted: [vidoe]": ':1: restricted: got "vidoe": that is neither a resource of the config nor a preset; did',
    "restricted: [dri-VAProfileH264High]": "neither a resource",
    "restricted: [other.io/video]": "neither a resource",
    "restricted: video": "expected a list",
    "config-a: {domain: a.io}": 'config-a: the chart has no value "domain"',
    "config-a: {presets: [fuze]}": "did you mean fuse?",
    "config-a: {devices: [{name: a, groups: [{match: {vendor: 0403}}]}]}": UNQUOTED,
    f"api: dra\nextraEnv: [{{name: DOMAIN, value: {'a' * 56}.io}}]": "may have 55",
}
TAKEN = [
    with_group("usb: [{vendor: '1546', product: 01a8}]"),
    with_group("match: {vendor: !!str 1546, product: 0bda, port: 1-2.3}"),
    with_group("{count: 10, paths: [{path: /dev/null}]}"),
    '{"heal": true, "port": 9090.0}',
    "heal: Yes",
    "api: dra\npublishCapacity: on",
    "restricted: []",
    "restricted: [video, devic.es/dri, a.io/b]\nconfig-a: {devices: [{name: a.io/b, preset: tun}]}",
    "enabled: false\nrestricted: [vidoe]",
    "podLabels:\npodAnnotations:\nsecurityContext:\nnodeSelector: {kubernetes.io/os: }",
    "api: dra\ncdiDirectory:",
    "image: {tag: 2024-01-01}\nglobal: {anything: [1]}\nmaxUnavailable: 10%",
    "privileged: no\nconfig: {presets: 'fuse, zigbee'}",
    "enabled: false\nprivileged: false",
    "enabled: false\nconfig: {presets: []}",
    "enabled: No\nconfig: {presets: []}",
    "extraArgs: [--nvidia-ignore-xids, '13,31']",
    "extraArgs: [--log-format, text]\ntolerations: [{key: a, value: }]",
]
