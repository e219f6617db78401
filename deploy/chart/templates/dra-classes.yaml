{{- /* What `device-agent manifests --api dra` prints. */}}
{{- if and (include "device-agent.enabled" .) (eq .Values.api "dra") }}
{{- $driver := include "device-agent.domain" . }}
{{- if gt (len $driver) 55 }}
{{- fail (printf "config.domain: %s has %d characters, and with api=dra it may have 55; choose a shorter one" $driver (len $driver)) }}
{{- end }}
{{- $titles := dict }}
{{- range $name, $class := include "device-agent.dra.names" . | fromJson }}
{{- $label := regexReplaceAll "[^a-z0-9]+" (trimPrefix (print $driver "/") $name | lower) "-" }}
{{- $title := print (trunc 190 $label | trimAll "-") "." $driver }}
{{- with get $titles $title }}
{{- fail (printf "%s and %s would both be the DeviceClass %s; rename one, or narrow expose" . $name $title) }}
{{- end }}
{{- $_ := set $titles $title $name }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ $title }}
  {{- with $.Values.commonLabels }}
  labels:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- if not $class.memory }}
  extendedResourceName: {{ $name }}
  {{- end }}
  selectors:
    - cel:
        expression: |-
          {{- include "device-agent.dra.selector" (set $class "driver" $driver) | nindent 10 }}
{{- end }}
{{- end }}
