"""What needs a loop, a thread or a clock, and knows nothing of hardware.

wake.py, backoff.py, threads.py   waiting for each other, for a next try, and for work that may block
activity.py                       counters and warnings
signals.py                        ends the agent at SIGTERM or SIGINT
logs.py, lean.py                  the log, and the libraries that are kept out of the process
blocking.py, children.py          calls and child processes that may hang for good
"""
