"""Flags, variables, files and presets into validated settings.

load.py                        lays the sources over each other; start here
settings.py, flags.py          all that can be set, and the command line that is made from it
tree.py, toml.py, values.py    YAML, TOML and the chart's values, as text that knows its place
helm.py                        what Helm makes of those values, by the chart's schema in chart.json
decode.py, schema.py           that text into classes, and those classes as a JSON Schema
entries.py, live_entries.py    each resource: expanded, named in full and checked
presets.py                     the built-in resources, from presets.yaml, and what `auto` stands for, from auto.yaml
reload.py, node_selection.py, nodes.py  follow the config file, and choose its entries for this node
typos.py                       capabilities that no probe of their resource can report
"""
