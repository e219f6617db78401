{{/*
A right of the agent's: a role, and a policy that confines it, as RBAC cannot say "only on its own node".
Takes a list of the context, a name, and the name of a template that gives this YAML:

  rules:        the role's rules
  writes:       the policy's resourceRules; without them there is no policy
  variables:    more variables, after `node`, which is the node that the token names
  validations:  each with an expression and a message
*/}}
{{- define "device-agent.access" -}}
{{- $root := index . 0 }}
{{- $metadata := include "device-agent.clusterMetadata" (list $root (index . 1)) }}
{{- $name := (fromYaml $metadata).name }}
{{- $access := include (index . 2) $root | fromYaml }}
{{- with $access.Error }}{{ fail . }}{{ end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $metadata | nindent 2 }}
rules:
  {{- toYaml $access.rules | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects:
  - kind: ServiceAccount
    name: {{ include "device-agent.name" $root }}
    namespace: {{ include "device-agent.namespace" $root }}
{{- with $access.writes }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- $metadata | nindent 2 }}
spec:
  failurePolicy: Fail
  {{- /* The API server's defaults are written out, or Argo CD reports the policy as OutOfSync. */}}
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      {{- range . }}
      {{- set . "scope" "*" | list | toYaml | nindent 6 }}
      {{- end }}
  matchConditions:
    - name: is-the-agent
      expression: request.userInfo.username == '{{ include "device-agent.user" $root }}'
  variables:
    - name: node
      expression: request.userInfo.?extra[?'authentication.kubernetes.io/node-name'][?0].orValue('')
    {{- with $access.variables }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  validations:
    - expression: variables.node != ''
      message: this token names no node; device-agent must use the token of its own pod
      reason: Forbidden
    {{- range $access.validations }}
    {{- set . "reason" "Forbidden" | list | toYaml | nindent 4 }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- $metadata | nindent 2 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- end }}
{{- end -}}

{{/* The variables `names` and `families`, for a policy that keeps the agent to the resources in its config. */}}
{{- define "device-agent.access.names" -}}
- name: names
  expression: {{ include "device-agent.resources" . | quote }}
- name: families
  expression: {{ include "device-agent.families" . | printf "dyn(%s)" | quote }}
{{- end -}}
