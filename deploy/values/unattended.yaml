# For a cluster that nobody watches. docs/healing.md says what this does, and what the agents' token may then do.
heal: true
events: true
cordons: true
publishCapacity: true
# On a busy node, the agent gets CPU in proportion to this. It needs enough to answer the kubelet during an upgrade.
resources:
  requests: {cpu: 100m}
