# With false, the chart makes nothing. That is for a chart that has this one as a dependency.
enabled: true
# The first replaces "device-agent" in the names of objects, and the second replaces the whole name.
nameOverride: ""
fullnameOverride: ""
# These labels go on every object and pod.
commonLabels: {}

image:
  # A release's chart names its own image. With a checkout's, build the Containerfile and name your registry.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # A digest, such as sha256:0123..., decides which image runs, whatever the tag.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The agent's config file. A change reaches running agents without a restart.
# Quote USB ids and serials here: Helm reads 0403 as a number before the agent sees it.
config:
  domain: devic.es
  presets: [dri]
  devices: []
# Helm replaces a list whole. To add to these two from another file, or at the end of this one, use a key of your own
# that starts with "config-". `kubectl devices suggest` prints one.
# config-garage:
#   presets: [zwave]
#   devices: []

# A pod gets these resources, under any of their names, only in a namespace with the label access.devic.es/NAME=true.
# Your list replaces this one, so repeat what you want to keep. Needs Kubernetes 1.30.
restricted: [bluetooth, uinput]

# Runs `device-agent check` in a Job first, so that an error in the config fails the install, upgrade or rollback.
configCheck: true

# How devices are offered: device-plugin or dra.
api: device-plugin

# Makes one pod spec work on every node: any user can open the pod's devices, which also have their usual names and
# udev's. A resource's own `portable` overrides this.
portable: false

# The vaapi, v4l2 and nvidia probes open devices, which takes a privileged container. Without them, turn this off.
privileged: true

# The admission policy that adds <name>.slots to pods, so that they wait for a full device instead of failing.
# auto installs it where the cluster serves MutatingAdmissionPolicy. Keep it false while another plugin still
# serves one of these names on some node.
slotsPolicy: auto

# Lets each agent write its resources' amounts to its Node at once. Needs Kubernetes 1.30. With api=dra it has no effect.
publishCapacity: false

# Kubernetes Events on the Node and on the pods that hold its devices. Needs Kubernetes 1.30.
events: false

# Labels each Node with the resource names that it has hardware for. Needs Kubernetes 1.30.
nodeLabels: false

# Lets each agent delete those pods of its node that have lost their device, if a new pod would get one
# that will do. The agents can then read every pod and Node in the cluster, and each writes one annotation on its
# own Node. Needs Kubernetes 1.30.
heal: false
# With heal, lets each agent read only its own node's pods. Needs Kubernetes 1.36, for constrained impersonation.
healAsNode: false

# Has the agents follow `kubectl devices cordon` and `drain`. They can then read every Node.
cordons: false

# Measures how hard each GPU works, and for which pod. The agents can then look into every process of their node.
usage: false

# The name of a namespace for the chart to create, label for Pod Security and install into.
# Empty means the release's namespace, which you label yourself.
createNamespace: ""

# Paths on the nodes.
pluginDirectory: /var/lib/kubelet/device-plugins
kubeletRoot: /var/lib/kubelet
cdiDirectory: /var/run/cdi
# This is mounted only if the config has a live resource. Its file system must allow device files.
liveDirectory: /dev/device-agent
# Mounts /run/udev, for matches on udev properties, for `portable`, and to know when udev has set a device up.
udev: true
# Further host paths that the agent must see, such as those of `type: Mount` entries. Each is mounted read-only, at
# the same path.
hostMounts: []
# Shows the agent all of the host's files under /host instead, for paths that cannot be mounted over the image's own,
# such as the NVIDIA driver's libraries in /usr/lib.
hostRoot: false

port: 8080
# Shows pods' and namespaces' names on that port to every caller. Otherwise only loopback gets them, and callers who
# send the UID of the agent's pod, as `kubectl devices` and the PodMonitor do.
publicPodNames: false

# Offers live devices also on nodes where the agent cannot fence their pods, as under cgroup v1. Such a
# pod can open the node's other devices of the same kind.
unfenced: false

# Under DRA, publishes devices also on containerd 1.x. Set it once you have turned on CDI there.
assumeCdi: false

# Set no CPU limit: the kubelet admits no pod while it waits for a throttled agent's answer.
resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 256Mi}

podMonitor:
  enabled: false
  interval: 60s
  labels: {}

# The alerts in alerts.yaml, for the Prometheus operator.
prometheusRule:
  enabled: false
  labels: {}

# dashboard.json, as a ConfigMap for Grafana's sidecar.
dashboard:
  enabled: false
  # Empty means the agents' own.
  namespace: ""
  # Empty means grafana_dashboard: "1".
  labels: {}

# /devices shows serial numbers to every caller. With this on, only the peers in `from` reach the port.
networkPolicy:
  enabled: false
  from: []

priorityClassName: system-node-critical
# The ResourceQuota without which GKE admits no pod of that class outside kube-system. auto makes it on GKE.
priorityQuota: auto
runtimeClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
maxUnavailable: 1
podAnnotations: {}
podLabels: {}
# These keys override those of the container's security context.
securityContext: {}
extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
