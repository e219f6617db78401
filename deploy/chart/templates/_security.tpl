{{- define "device-agent.securityContext" -}}
readOnlyRootFilesystem: true
# The kubelet's folders and sockets belong to root.
runAsUser: 0
{{- if .Values.privileged }}
privileged: true
{{- else }}
{{- $mknod := false }}
{{- range $name, $resource := include "device-agent.resources" . | fromJson }}
  {{- $mknod = or $mknod $resource.wholeBus }}
  {{- range $resource.probes }}
    {{- $probe := kindIs "map" . | ternary . (dict "name" .) }}
    {{- if and (not $probe.command) (has $probe.name (list "vaapi" "v4l2" "nvidia")) }}
      {{- fail (printf "%s: the %s probe opens devices; remove it, or set privileged=true" $name $probe.name) }}
    {{- end }}
  {{- end }}
{{- end }}
allowPrivilegeEscalation: false
seccompProfile: {type: RuntimeDefault}
capabilities:
  drop: [ALL]
  {{- if $mknod }}
  # wholeBus makes a node for each address of the bus, with the group of the real one.
  add: [CHOWN, MKNOD]
  {{- end }}
{{- end }}
{{- end -}}
