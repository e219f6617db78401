{{- define "device-agent.securityContext" -}}
readOnlyRootFilesystem: true
# The kubelet's folders and sockets belong to root.
runAsUser: 0
{{- if .Values.privileged }}
privileged: true
{{- else }}
{{- $mknod := false }}
{{- $opening := (.Files.Get "files/probes.yaml" | fromYaml).privileged }}
{{- range $entry := include "device-agent.entries" . | fromJsonArray }}
  {{- $mknod = or $mknod $entry.wholeBus $entry.live }}
  {{- range $entry.probes }}
    {{- if and (not .command) (has .name $opening) }}
      {{- fail (printf "%s: the %s probe opens devices; remove it, or set privileged=true" $entry.name .name) }}
    {{- end }}
  {{- end }}
{{- end }}
allowPrivilegeEscalation: false
seccompProfile: {type: RuntimeDefault}
capabilities:
  drop: [ALL]
  {{- if $mknod }}
  # wholeBus and live make nodes with the group of the real one. These stay root's, so their mode takes no FOWNER.
  add: [CHOWN, MKNOD]
  {{- end }}
{{- end }}
{{- end -}}
