# For a cluster that nobody watches. docs/healing.md says what this does, and what the agents' token may then do.
heal: true
events: true
# With api=dra, set this to false: the scheduler then reads ResourceSlices.
publishCapacity: true
