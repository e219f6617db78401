{{- if eq .Values.api "dra" }}
{{- $name := print (include "device-agent.name" .) "-dra" }}
{{- $driver := .Values.config.domain | default "devic.es" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, create, update, delete]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  # For the Node's UID: it owns the slices.
  - {apiGroups: [""], resources: [nodes], verbs: [get]}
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
# RBAC cannot say less than "every slice of every node and driver".
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [resourceslices]}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == '{{ include "device-agent.user" . }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    # An update cannot change the node, the driver or the pool.
    - name: spec
      expression: "(request.operation == 'CREATE' ? object : oldObject).spec"
  validations:
    - expression: variables.node != ''
      message: this token names no node; device-agent must use the token of its own pod
      reason: Forbidden
    - expression: variables.spec.?nodeName.orValue('') == variables.node
      message: device-agent may change only the slices of the node that it runs on
      reason: Forbidden
    - expression: variables.spec.driver == '{{ $driver }}'
      message: device-agent may change only the slices of the driver {{ $driver }}
      reason: Forbidden
    # A higher generation under another node's pool name would hide that node's devices.
    - expression: request.operation != 'CREATE' || variables.spec.pool.name.startsWith(variables.node + '/')
      message: device-agent may make only pools that are named after its node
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
