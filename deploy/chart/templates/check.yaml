{{- /*
Runs `device-agent check` before Helm changes anything. Running agents keep their old config when the new one has an
error, so without this the upgrade would pass, and every resource would go at the next restart.
It also fails where the agent reads the config otherwise than the chart has, and where the image lacks a probe's program.
*/}}
{{- $namespace := include "device-agent.namespace" . }}
{{- /* A namespace that the chart has yet to make cannot hold the Job, nor the secrets that it may need. */}}
{{- $exists := or (not .Values.createNamespace) (lookup "v1" "Namespace" "" $namespace) }}
{{- /* Where `lookup` finds nothing, as under Argo CD, a Job that needs those secrets is run after the namespace is made. */}}
{{- $inWave := and (not $exists) .Values.image.pullSecrets (not (lookup "v1" "Namespace" "" "kube-system")) }}
{{- $exists = or $exists $inWave }}
{{- /* A plain `helm template` knows no kinds. Its output goes to kubectl, which runs no hooks and cannot change a Job. */}}
{{- $wanted := and (ne (toString .Values.configCheck) "false") (.Capabilities.APIVersions.Has "batch/v1/Job") }}
{{- if and (include "device-agent.enabled" .) $wanted (or $exists (not .Values.image.pullSecrets)) }}
{{- /* Under another name, or the DaemonSet would take the pod for one of its own. */}}
{{- $labels := set (include "device-agent.labels" . | fromYaml) "app.kubernetes.io/name" "device-agent-check" }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "device-agent.name" . | trunc 57 | trimAll "-." }}-check
  namespace: {{ empty $exists | ternary .Release.Namespace $namespace }}
  labels:
    {{- toYaml $labels | nindent 4 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-rollback
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
    {{- if $inWave }}
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/sync-wave: "-1"
    {{- end }}
spec:
  backoffLimit: 0
  # It includes the pull. Helm and Flux wait only half as long by default, so the manual raises their timeouts.
  activeDeadlineSeconds: 600
  # Helm leaves one that failed, for its log.
  ttlSecondsAfterFinished: 3600
  template:
    metadata:
      labels:
        {{- merge $labels (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "device-agent/config" (include "device-agent.config" . | fromJson | toYaml)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      # On a node that is to run the agent, and so needs the image anyway. Without its priority: a check should evict
      # nobody, and the quota that GKE wants for that class does not exist yet.
      {{- range $key := list "nodeSelector" "affinity" }}
      {{- with get $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      tolerations:
        {{- range .Values.tolerations }}
        - {{ empty .key | ternary (merge (dict "effect" "NoSchedule") .) . | toJson }}
        {{- end }}
        # But not on one that is down. These fit no taint, and keep the API server from adding two that do.
        - {key: node.kubernetes.io/not-ready, value: never, effect: NoExecute}
        - {key: node.kubernetes.io/unreachable, value: never, effect: NoExecute}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- include "device-agent.pullSecrets" . | trim | nindent 8 }}
      {{- end }}
      containers:
        - name: check
          image: {{ include "device-agent.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - check
            {{- include "device-agent.args" . | nindent 12 }}
          env:
            # A variable, since an older image ignores it, where it would refuse a flag.
            - name: DEVICE_AGENT_CHART_READING
              value: {{ include "device-agent.check.reading" . | quote }}
            - name: DEVICE_AGENT_MOUNTS
              value: {{ include "device-agent.check.mounts" . | quote }}
            {{- range .Values.extraEnv }}
            {{- if or $exists (not .valueFrom) }}
            - {{ toJson . }}
            {{- end }}
            {{- end }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            runAsNonRoot: true
            runAsUser: 65534
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            seccompProfile: {type: RuntimeDefault}
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/device-agent, readOnly: true}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: config.yaml
                fieldRef: {fieldPath: "metadata.annotations['device-agent/config']"}
{{- end }}

{{- /*
What agent/commands/check.py compares with its own. An image fails on a fact that it does not know, so a reading in
another form needs another variable. DeviceClasses are passed as a hash, because Linux limits a variable to 128 KiB.
*/}}
{{- define "device-agent.check.reading" -}}
{{- $reading := include "device-agent.reading" . | fromJson -}}
{{- if eq .Values.api "dra" -}}
  {{- $classes := include "device-agent.dra.classes" . | fromJson -}}
  {{- /* Compact, with sorted keys. Unlike `toJson`, it leaves the && of a selector as it is. */ -}}
  {{- $hash := toRawJson $classes | sha256sum | trunc 8 -}}
  {{- $_ := set $reading "DeviceClasses" (list (print (len $classes) " classes") (print "hash " $hash)) -}}
{{- end -}}
{{- toJson $reading -}}
{{- end -}}

{{- /*
The paths that the agent has and the Job lacks, between colons. With this set, a probe's program must be in the image
or below one of them. The Job mounts none: they may differ from node to node, and its namespace may forbid host paths.
*/}}
{{- define "device-agent.check.mounts" -}}
{{- $paths := concat (list "/dev" .Values.pluginDirectory) (.Values.hostMounts | default list) -}}
{{- range .Values.extraVolumeMounts }}{{ $paths = append $paths .mountPath }}{{ end -}}
{{- if .Values.hostRoot }}{{ $paths = append $paths "/host" }}{{ end -}}
{{- /* NVIDIA's runtime adds it to the container. */ -}}
{{- if .Values.runtimeClassName }}{{ $paths = append $paths "/usr/bin/nvidia-smi" }}{{ end -}}
{{- join ":" $paths -}}
{{- end -}}
