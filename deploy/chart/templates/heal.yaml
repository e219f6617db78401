{{- if .Values.heal }}
{{- $name := print (include "device-agent.name" .) "-heal" }}
{{- $wakes := eq .Values.api "dra" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  # No pods/eviction: a policy does not see whose pod an eviction is for, so it could not be kept to one node.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, delete{{ if $wakes }}, patch{{ end }}]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "device-agent.name" . }}
    namespace: {{ include "device-agent.namespace" . }}
---
# RBAC cannot say less than "every pod". This confines the writes; admission does not see reads.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE, DELETE], resources: [pods]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == '{{ include "device-agent.user" . }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # Both ways round, so that one test finds what was added and what was removed.
    - name: pairs
      expression: "request.operation == 'UPDATE' ? [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]] : []"
  validations:
    - expression: variables.node != ''
      message: this token names no node; device-agent must use the token of its own pod
      reason: Forbidden
    - expression: oldObject.spec.?nodeName.orValue('') == variables.node
      message: device-agent may change only the pods of the node that it runs on
      reason: Forbidden
    - expression: oldObject.metadata.?annotations[?'device-agent/heal'].orValue('true') == 'true'
      message: this pod has opted out with the annotation device-agent/heal
      reason: Forbidden
    - expression: |-
        request.operation != 'DELETE' || oldObject.metadata.?ownerReferences.orValue([]).exists(o,
          o.?controller.orValue(false) && o.apiVersion + ' ' + o.kind in
            ['apps/v1 ReplicaSet', 'apps/v1 StatefulSet', 'apps/v1 DaemonSet', 'v1 ReplicationController', 'batch/v1 Job'])
      message: device-agent may delete only pods that a controller replaces
      reason: Forbidden
    - expression: |-
        variables.pairs.all(p, p[0].spec == p[1].spec &&
          p[0].metadata.all(key, key in ['managedFields', 'annotations'] ||
            key in p[1].metadata && p[0].metadata[key] == p[1].metadata[key]) &&
          dyn(p[0].metadata.?annotations.orValue({})).all(key, key == 'device-agent/woken' ||
            p[1].metadata.?annotations[?key] == optional.of(p[0].metadata.annotations[key])))
      message: device-agent may change only the annotation device-agent/woken
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
