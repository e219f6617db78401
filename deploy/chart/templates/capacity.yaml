{{- if .Values.publishCapacity }}
{{- if eq .Values.api "dra" }}
{{- fail "publishCapacity has no use with api=dra, where the scheduler reads ResourceSlices; turn it off" }}
{{- end }}
{{- $name := print (include "device-agent.name" .) "-capacity" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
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
# RBAC cannot say less than "all of every Node's status", which takes in labels and annotations too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes/status]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == '{{ include "device-agent.user" . }}'
  variables:
    - name: names
      expression: {{ include "device-agent.resources" . | fromJson | keys | sortAlpha | toJson | quote }}
    - name: families
      expression: {{ include "device-agent.families" . | printf "dyn(%s)" | quote }}
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # Both ways round, so that one test finds what was added and what was removed.
    - name: pairs
      expression: "[[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]"
  validations:
    - expression: variables.node != ''
      message: this token names no node; device-agent must use the token of its own pod
      reason: Forbidden
    - expression: variables.node == request.name
      message: device-agent may change only the Node that it runs on
      reason: Forbidden
    - expression: |-
        variables.pairs.all(p, ['metadata', 'spec', 'status'].all(part, p[0][part].all(key,
          part + '.' + key in ['metadata.managedFields', 'status.capacity', 'status.allocatable'] ||
          key in p[1][part] && p[0][part][key] == p[1][part][key])))
      message: device-agent may change only status.capacity and status.allocatable
      reason: Forbidden
    - expression: |-
        variables.pairs.all(p, ['capacity', 'allocatable'].all(list, dyn(p[0].status[?list].orValue({})).all(n,
          p[1].status[?list][?n].orValue('') == p[0].status[list][n] ||
          n in variables.names || variables.families.exists(f, n == f.slots || n.startsWith(f.prefix)))))
      message: device-agent may change only the amounts of the resources in the chart's config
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
