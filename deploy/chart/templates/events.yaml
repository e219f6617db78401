{{- if and (include "device-agent.enabled" .) .Values.events }}
{{- include "device-agent.access" (list . "events" "device-agent.access.events") }}
{{- end }}

{{- define "device-agent.access.events" }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
writes:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [events]}
variables:
  - name: events
    expression: "request.operation == 'CREATE' ? [dyn(object)] : [dyn(object), dyn(oldObject)]"
validations:
  - expression: |-
      variables.events.all(e,
        e.?source.?component.orValue('') == 'device-agent' && e.?source.?host.orValue('') == variables.node &&
        e.?reportingComponent.orValue('') == 'device-agent' && e.?reportingInstance.orValue('') == variables.node)
    message: device-agent may write only its own Events, from the node that it runs on
  # An Event does not say where its pod runs.
  - expression: |-
      [object.involvedObject].all(o, o.?kind.orValue('') == 'Pod' ||
        o.?kind.orValue('') == 'Node' && o.?name.orValue('') == variables.node)
    message: device-agent may write Events only about pods and the Node that it runs on
{{- end }}
