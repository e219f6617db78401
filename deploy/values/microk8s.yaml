# The plugin directory keeps its usual path, which leads into the snap through a link.
kubeletRoot: /var/snap/microk8s/common/var/lib/kubelet
