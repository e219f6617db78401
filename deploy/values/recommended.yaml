# The recommended values. A release's install.yaml and `make deploy` install these.
createNamespace: device-agent
config:
  # Offers all the common hardware that a node has, except that with which a pod could harm the host.
  presets: [auto]
# Only pods in a namespace with the label access.devic.es/NAME=true get these.
restricted: [bluetooth, uinput, video, sound]
# Any user in a pod can open its devices, and finds them at the usual paths.
portable: true

# The agents replace pods that have lost their device, send Events, follow cordons, and write their amounts to the Node
# at once. Each of these four values gives them rights in the cluster. Without all four, they have none.
heal: true
events: true
cordons: true
publishCapacity: true
resources:
  requests: {cpu: 100m}
