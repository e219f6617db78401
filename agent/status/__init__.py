"""HTTP: /devices, the page, metrics and health. Loaded only when used.

server.py, rounds.py     the routes, and one answer for all who ask together
access.py, hiding.py     who may learn pods' names, and what the others get
metrics.py, process.py   the agent's series, and those of any process
exposition.py            Prometheus' text format
logbook.py, systemd.py   tell the log and systemd

The page prints the states and troubles that model/states.py has decided:

page.html, page.css      its frame and its looks
page.js, dom.js          asks the agent, and changes only what differs
tiles.js, attention.js   the totals, and what is wrong
cards.js, hardware.js    each resource, and the hardware that none offers
words.js                 the filter, and the words that it looks through
"""
