# What a release's install.yaml and `make deploy` install.
createNamespace: device-agent
config:
  # All hardware that a harmless preset knows.
  presets: [auto]
# Only pods in a namespace with the label access.devic.es/NAME=true get these.
restricted: [bluetooth, uinput, video, sound]
# Any user in a pod can open its devices, and finds them at the usual paths.
portable: true

# As in unattended.yaml: the agents replace pods that are stuck for want of their device. Without the rest of this file,
# they have no rights in the cluster.
heal: true
events: true
cordons: true
publishCapacity: true
resources:
  requests: {cpu: 100m}
