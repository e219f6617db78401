"""Turns flags, variables, files and presets into validated settings.

load.py                       lays the sources over each other; start here
settings.py, flags.py         all that can be set, and the command line that is made from it
tree.py, toml.py              YAML and TOML, as text that knows its place
values.py                     the config inside the chart's values; `make chart` writes its chart.json
decode.py                     that text into classes
entries.py, live.py           each resource: expanded, named in full and checked
spelling.py                   keys that are mistyped or in the wrong place
typos.py                      capabilities that no probe of their resource can report
presets.py                    the built-in resources, from presets.yaml, and what `auto` stands for, from auto.yaml
nodes.py, node_selection.py   which entries count on this node, as its labels change
reload.py                     follows the config file
"""
