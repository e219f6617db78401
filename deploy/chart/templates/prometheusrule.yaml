{{- if and (include "device-agent.enabled" .) (.Values.prometheusRule).enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ include "device-agent.name" . }}
  namespace: {{ include "device-agent.namespace" . }}
  labels:
    {{- include "device-agent.labelsWith" (list . .Values.prometheusRule.labels) | nindent 4 }}
spec:
  {{- .Files.Get "alerts.yaml" | fromYaml | toYaml | nindent 2 }}
{{- end }}
