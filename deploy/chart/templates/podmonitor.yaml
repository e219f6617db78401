{{- if and (include "device-agent.enabled" .) (.Values.podMonitor).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ include "device-agent.name" . }}
  namespace: {{ include "device-agent.namespace" . }}
  labels:
    {{- include "device-agent.labelsWith" (list . .Values.podMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "device-agent.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
        # The agent tells pods' names to a caller that sends ?key= with its own pod's UID. This becomes no label.
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_uid], targetLabel: __param_key}
{{- end }}
