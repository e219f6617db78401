"""All the hardware that a pod might want, offered or not, and the entry that would offer it. Loaded on request.

listing.py    the answer, as plain values, and its entries as YAML; laptops load this one too
look.py       the presets, and one look at the whole host
pieces.py     which device files a pod might want, and which of them belong together
libusb.py     which USB devices are opened through their raw file
advice.py     who offers each piece, and whether a preset or an entry is suggested for it
writer.py     the entry that gives one piece and nothing else
route.py      all that for /hardware; commands/suggest.py does the same with probes and no config
"""
