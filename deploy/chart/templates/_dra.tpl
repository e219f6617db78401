{{/*
Every name that can be told without hardware, as JSON: a map from name to {resource, needs, memory}.
It follows known_names in agent/commands/manifests.py, and a test compares the results.
*/}}
{{- define "device-agent.dra.names" -}}
{{- $facts := .Files.Get "files/dra.yaml" | fromYaml -}}
{{- $entries := include "device-agent.entries" . | fromJsonArray -}}
{{- $names := dict -}}
{{- range $entries -}}
  {{- $_ := set $names .name (dict "resource" .name "needs" list "memory" .memory) -}}
{{- end -}}
{{- range $entry := $entries -}}
  {{- $name := $entry.name -}}
  {{- $known := list -}}
  {{- range $entry.probes -}}
    {{- if not .command }}{{ $known = concat $known (dig "known" (toString .name) list $facts) }}{{ end -}}
  {{- end -}}
  {{- $plain := dict }}{{ $combined := dict -}}
  {{- range $rule := hasKey $entry "expose" | ternary $entry.expose (list (dict "name" "*")) -}}
    {{- $_ := set $rule "name" (toString $rule.name) -}}
    {{- if $rule.all }}{{ $_ := set $combined $rule.name (toStrings $rule.all) -}}
    {{- else if regexMatch `[*?[\\]` $rule.name -}}
      {{- $pattern := regexQuoteMeta $rule.name | replace `\*` ".*" | replace `\?` "." | replace `\[\^` "[^" | replace `\[` "[" | replace `\]` "]" -}}
      {{- range $known }}{{ if regexMatch (print "^" $pattern "$") . }}{{ $_ := set $plain . (list .) }}{{ end }}{{ end -}}
    {{- else }}{{ $_ := set $plain $rule.name (list $rule.name) -}}
    {{- end -}}
  {{- end -}}
  {{- range $label, $needs := mergeOverwrite $plain $combined -}}
    {{- $local := print (base $name) "-" $label -}}
    {{- if not (regexMatch "^[A-Za-z0-9][A-Za-z0-9._-]{0,61}[A-Za-z0-9]$" $local) -}}
      {{- $local = print (regexReplaceAll "[^A-Za-z0-9._-]" $local "_" | trunc 54) "-" (sha256sum $local | trunc 8) -}}
    {{- end -}}
    {{- $sub := print (dir $name) "/" $local -}}
    {{- if not (hasKey $names $sub) }}{{ $_ := set $names $sub (dict "resource" $name "needs" $needs "memory" $entry.memory) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* The CEL for {driver, resource, needs}, by the formulas of agent/cluster/dra/attributes.py. */}}
{{- define "device-agent.dra.selector" -}}
{{- $resource := .resource -}}
{{- if gt (len $resource) 64 }}{{ $resource = print (trunc 55 $resource) "-" (sha256sum $resource | trunc 8) }}{{ end -}}
device.driver == "{{ .driver }}" &&
device.attributes["{{ .driver }}"].resource == "{{ $resource }}"
{{- range uniq .needs | sortAlpha -}}
  {{- $kind := "has" }}{{ $word := . -}}
  {{- $profile := "^VAProfile([A-Za-z0-9_]+)(?:-(decode|encode))?$" -}}
  {{- if regexMatch $profile . -}}
    {{- $kind = regexReplaceAll $profile . "${2}" | default "profile" -}}
    {{- $word = regexReplaceAll $profile . "${1}" -}}
  {{- end -}}
  {{- if not (regexMatch "^[A-Za-z0-9._-]{0,62}$" $word) -}}
    {{- $word = print (regexReplaceAll "[^A-Za-z0-9._-]" $word "_" | trunc 53) "-" (sha256sum $word | trunc 8) -}}
  {{- end }} &&
device.attributes["{{ $kind }}.{{ $.driver }}"].exists(_, v, v.contains(",{{ $word }},"))
{{- end -}}
{{- end -}}
