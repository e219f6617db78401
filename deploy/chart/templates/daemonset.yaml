{{- if include "device-agent.enabled" . }}
{{- $usesApi := include "device-agent.usesApi" . }}
{{- $root := clean .Values.kubeletRoot }}
{{- /* Each is mounted at its path on the host, because the agent hands such paths to the kubelet. */}}
{{- $mounts := list
  (dict "name" "dev" "path" "/dev" "type" "Directory" "readOnly" true)
  (dict "name" "device-plugins" "path" (clean .Values.pluginDirectory) "type" "Directory")
  (dict "name" "pod-resources" "path" (print $root "/pod-resources") "type" "Directory" "readOnly" true) }}
{{- if .Values.udev }}
  {{- $mounts = append $mounts (dict "name" "udev" "path" "/run/udev" "type" "DirectoryOrCreate" "readOnly" true) }}
{{- end }}
{{- range list (dict "name" "sys" "path" "/sys" "type" "Directory") (dict "name" "dbus" "path" "/run/dbus" "type" "DirectoryOrCreate") }}
  {{- if and (include "device-agent.sees" (list $ .path)) (not $.Values.hostRoot) (not (has .path $.Values.hostMounts)) }}
    {{- $mounts = append $mounts (set . "readOnly" true) }}
  {{- end }}
{{- end }}
{{- /* A privileged container has the host's cgroups already. */}}
{{- if and (include "device-agent.fences" .) (not .Values.privileged) (not .Values.hostRoot) (not (has "/sys/fs/cgroup" .Values.hostMounts)) }}
  {{- $mounts = append $mounts (dict "name" "cgroup" "path" "/sys/fs/cgroup" "type" "Directory" "readOnly" true) }}
{{- end }}
{{- with include "device-agent.liveDirectory" . }}
  {{- $mounts = append $mounts (dict "name" "live" "path" . "type" "DirectoryOrCreate") }}
{{- end }}
{{- if eq .Values.api "dra" }}
  {{- /* Only the driver's own folder: the rest of plugins/ holds the volumes of other pods. */}}
  {{- $mounts = concat $mounts (list
    (dict "name" "plugins" "path" (print $root "/plugins/" (include "device-agent.domain" .)) "type" "DirectoryOrCreate")
    (dict "name" "plugins-registry" "path" (print $root "/plugins_registry") "type" "Directory")
    (dict "name" "cdi" "path" (include "device-agent.cdiDirectory" .) "type" "DirectoryOrCreate")) }}
{{- end }}
{{- range $index, $path := .Values.hostMounts }}
  {{- $mounts = append $mounts (dict "name" (print "host-" $index) "path" $path "readOnly" true) }}
{{- end }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "device-agent.metadata" . | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "device-agent.selector" . | nindent 6 }}
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # With two agents on a node, the kubelet drops the new one's resources when the old one leaves.
      maxSurge: 0
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- include "device-agent.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- $account := empty $usesApi | ternary "default" (include "device-agent.name" .) }}
      # Always both: where one is left out, the API server fills it in from the other, and an upgrade or a rollback
      # would keep an account that it has deleted.
      serviceAccountName: {{ $account }}
      serviceAccount: {{ $account }}
      automountServiceAccountToken: {{ not (empty $usesApi) }}
      enableServiceLinks: false
      {{- if include "device-agent.hostPID" . }}
      hostPID: true
      {{- end }}
      {{- range $key := list "priorityClassName" "runtimeClassName" "nodeSelector" "tolerations" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- include "device-agent.pullSecrets" . | trim | nindent 8 }}
      {{- end }}
      containers:
        - name: agent
          image: {{ include "device-agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "device-agent.args" . | nindent 12 }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
            {{- if .Values.publicPodNames }}
            - {name: DEVICE_AGENT_PUBLIC_POD_NAMES, value: "true"}
            {{- end }}
            {{- if .Values.unfenced }}
            - {name: DEVICE_AGENT_UNFENCED, value: "true"}
            {{- end }}
            {{- if .Values.assumeCdi }}
            - {name: DEVICE_AGENT_ASSUME_CDI, value: "true"}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .Values.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            {{- $context := include "device-agent.securityContext" . | fromYaml }}
            {{- mergeOverwrite $context (.Values.securityContext | default dict) | toYaml | nindent 12 }}
          # The default path would be a file in the host's /dev.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/device-agent, readOnly: true}
            {{- range $mounts }}
            - {name: {{ .name }}, mountPath: {{ quote .path }}{{ if .readOnly }}, readOnly: true{{ end }}}
            {{- end }}
            {{- if .Values.hostRoot }}
            {{- /* Without propagation, the pod would keep volumes busy that the host has unmounted. */}}
            - {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
            {{- end }}
            {{- if include "device-agent.readsProc" . }}
            - {name: proc, mountPath: /host-proc, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ include "device-agent.name" . }}}
        {{- range $mounts }}
        - name: {{ .name }}
          hostPath: {{ pick . "path" "type" | toJson }}
        {{- end }}
        {{- if .Values.hostRoot }}
        - name: host
          hostPath: {path: /, type: Directory}
        {{- end }}
        {{- if include "device-agent.readsProc" . }}
        - name: proc
          hostPath: {path: /proc, type: Directory}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
