# k0s moves the kubelet's folder. The plugin directory is fixed in the kubelet, and stays.
kubeletRoot: /var/lib/k0s/kubelet
