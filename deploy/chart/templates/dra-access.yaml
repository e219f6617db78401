{{- if and (include "device-agent.enabled" .) (eq .Values.api "dra") }}
{{- include "device-agent.access" (list . "dra" "device-agent.access.dra") }}
{{- end }}

{{- define "device-agent.access.dra" }}
{{- $driver := include "device-agent.domain" . }}
rules:
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  # For the Node's UID: it owns the slices.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
writes:
  - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [resourceslices]}
variables:
  # An update cannot change the node, the driver or the pool.
  - name: spec
    expression: "(request.operation == 'CREATE' ? object : oldObject).spec"
validations:
  - expression: variables.spec.?nodeName.orValue('') == variables.node
    message: device-agent may change only the slices of the node that it runs on
  - expression: variables.spec.driver == '{{ $driver }}'
    message: device-agent may change only the slices of the driver {{ $driver }}
  # A higher generation under another node's pool name would hide that node's devices.
  - expression: request.operation != 'CREATE' || variables.spec.pool.name.startsWith(variables.node + '/')
    message: device-agent may make only pools that are named after its node
{{- end }}
