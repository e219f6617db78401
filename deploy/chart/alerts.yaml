# A Prometheus rule file. `prometheusRule.enabled` installs it for the operator.
#
# A PodMonitor gives each series the agent's own `namespace` and `pod`, and renames the holder's to `exported_*`. The
# first two rules put the holder's back, so that the alert reaches whoever owns that pod.
groups:
  - name: device-agent
    rules:
      - alert: DeviceAgentHeldDeviceLost
        expr: |-
          max by (instance, node, resource, id, product_name, path, namespace, pod) (
            label_replace(label_replace(device_agent_device_holder,
              "namespace", "$1", "exported_namespace", "(.+)"), "pod", "$1", "exported_pod", "(.+)")
            * on (job, instance, resource, id) group_left (product_name, path) device_agent_device_info
            and on (job, instance, resource, id) device_agent_device_present == 0
          )
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A pod's device is gone.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} holds {{ or $labels.product_name $labels.path $labels.id }}
            ({{ $labels.resource }}) on {{ or $labels.node $labels.instance }}, which is gone. Plug it back in.
      - alert: DeviceAgentHeldDeviceUnhealthy
        expr: |-
          max by (instance, node, resource, id, product_name, path, namespace, pod) (
            label_replace(label_replace(device_agent_device_holder,
              "namespace", "$1", "exported_namespace", "(.+)"), "pod", "$1", "exported_pod", "(.+)")
            * on (job, instance, resource, id) group_left (product_name, path) device_agent_device_info
            and on (job, instance, resource, id) device_agent_device_healthy == 0
            and on (job, instance, resource, id) device_agent_device_present == 1
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A pod's device is unhealthy.
          description: >-
            {{ $labels.namespace }}/{{ $labels.pod }} holds {{ or $labels.product_name $labels.path $labels.id }}
            ({{ $labels.resource }}) on {{ or $labels.node $labels.instance }}, which is unhealthy. The agent's page
            says why.
      - alert: DeviceAgentProbeFailing
        expr: device_agent_probe_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A probe keeps failing.
          description: >-
            The {{ $labels.probe }} probe of {{ $labels.resource }} fails on {{ or $labels.node $labels.instance }}.
            The agent's page has the error and a remedy.
      - alert: DeviceAgentConfigRejected
        expr: device_agent_config_rejected == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The config has an error.
          description: >-
            The agent on {{ or $labels.node $labels.instance }} runs on its last good config, and would not start
            again. Its log has the error.
      - alert: DeviceAgentRefusals
        expr: increase(device_agent_refusals_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods were refused a device.
          description: >-
            The agent on {{ or $labels.node $labels.instance }} refused {{ $labels.resource }} to a pod, which then
            failed. Its log says why.
      - alert: DeviceAgentNameNotRegistered
        expr: device_agent_registered == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The kubelet does not know a resource.
          description: >-
            {{ $labels.resource }} is not registered on {{ or $labels.node $labels.instance }}, so no new pod can have
            it there. The agent's page says why.
