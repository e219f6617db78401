"""All the hardware that a pod might want, offered or not, and the entry that would offer it. Loaded on request.

listing.py    the answer, as plain values, and its entries as YAML; laptops load this one too
look.py       the presets, and one look at the whole host
pieces.py     which device files a pod might want, and which of them belong together
advice.py     who offers each piece, or else the entry for it
route.py      all that for /hardware; commands/suggest.py does the same with probes and no config
"""
