{{- /* Outside kube-system, GKE admits a pod of a system priority class only where a quota names that class. */}}
{{- $setting := toString .Values.priorityQuota }}
{{- $wanted := or (eq $setting "true") (and (ne $setting "false") (contains "-gke" .Capabilities.KubeVersion.Version)) }}
{{- $limited := and (hasPrefix "system-" .Values.priorityClassName) (ne (include "device-agent.namespace" .) "kube-system") }}
{{- if and (include "device-agent.enabled" .) $wanted $limited }}
apiVersion: v1
kind: ResourceQuota
metadata:
  {{- include "device-agent.metadata" . | nindent 2 }}
spec:
  # It is there to permit, and not to limit.
  hard: {pods: 1M}
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}
{{- end }}
