"""HTTP: /devices, the page, metrics and health. Loaded only when used.

server.py, rounds.py     the routes, and one answer for all who ask together
access.py, hiding.py     who may learn pods' names, and what the others get
metrics.py, process.py   the agent's series, and those of any process
exposition.py            Prometheus' text format
logbook.py, systemd.py   tell the log and systemd
page.html, *.js          the page, which prints the states and troubles that model/states.py has decided
"""
