{{/* The DeviceClasses as JSON: a map from each one's name to its spec. It follows agent/dra/classes.py. */}}
{{- define "device-agent.dra.classes" -}}
{{- $driver := include "device-agent.domain" . -}}
{{- if gt (len $driver) 55 -}}
  {{- fail (printf "config.domain: %s has %d characters, and with api=dra it may have 55; choose a shorter one" $driver (len $driver)) -}}
{{- end -}}
{{- $titles := dict }}{{ $specs := dict -}}
{{- range $name, $class := include "device-agent.dra.names" . | fromJson -}}
  {{- $title := include "device-agent.dra.className" (list $driver $name) -}}
  {{- with get $titles $title -}}
    {{- fail (printf "%s and %s would both be the DeviceClass %s; rename one, or narrow expose" . $name $title) -}}
  {{- end -}}
  {{- $_ := set $titles $title $name -}}
  {{- $cel := dict "expression" (include "device-agent.dra.selector" (set $class "driver" $driver)) -}}
  {{- $spec := dict "selectors" (list (dict "cel" $cel)) -}}
  {{- if not $class.memory }}{{ $_ := set $spec "extendedResourceName" $name }}{{ end -}}
  {{- $_ := set $specs $title $spec -}}
{{- end -}}
{{- toJson $specs -}}
{{- end -}}

{{/* A DeviceClass's name, for a list of the driver and a full name. This and the next follow agent/dra/naming.py. */}}
{{- define "device-agent.dra.className" -}}
{{- include "device-agent.dra.label" (append . 190) }}.{{ first . -}}
{{- end -}}

{{/* A full name in the letters of a DNS label, for a list of the driver, that name and a length. */}}
{{- define "device-agent.dra.label" -}}
{{- regexReplaceAll "[^a-z0-9]+" (trimPrefix (print (first .) "/") (index . 1) | lower) "-" | trunc (last .) | trimAll "-" -}}
{{- end -}}

{{/* Every name that can be told without hardware, as JSON: a map from name to {resource, needs, memory}. */}}
{{- define "device-agent.dra.names" -}}
{{- $entries := include "device-agent.config.entries" . | fromJsonArray -}}
{{- $names := dict -}}
{{- range $entries -}}
  {{- $_ := set $names .name (dict "resource" .name "needs" list "memory" .memory) -}}
{{- end -}}
{{- range $entry := $entries -}}
  {{- range $sub, $needs := include "device-agent.dra.subNames" (list $ $entry) | fromJson -}}
    {{- if not (hasKey $names $sub) }}{{ $_ := set $names $sub (dict "resource" $entry.name "needs" $needs "memory" $entry.memory) }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/*
The sub-resources among them, for a list of the context and one entry, as JSON: a map from name to what it needs.
It follows known_names in agent/commands/manifests.py.
*/}}
{{- define "device-agent.dra.subNames" -}}
{{- $entry := last . }}{{ $known := list -}}
{{- range $probe, $capabilities := ((first .).Files.Get "files/dra.yaml" | fromYaml).known -}}
  {{- if has (print "probe " $probe) $entry.facts }}{{ $known = concat $known $capabilities }}{{ end -}}
{{- end -}}
{{- $plain := dict }}{{ $combined := dict -}}
{{- range $rule := $entry.expose -}}
  {{- if $rule.all }}{{ $_ := set $combined $rule.name $rule.all -}}
  {{- else if regexMatch `[*?[\\]` $rule.name -}}
    {{- $pattern := include "device-agent.dra.regex" $rule.name -}}
    {{- range $known }}{{ if regexMatch $pattern . }}{{ $_ := set $plain . (list .) }}{{ end }}{{ end -}}
  {{- else }}{{ $_ := set $plain $rule.name (list $rule.name) -}}
  {{- end -}}
{{- end -}}
{{- $names := dict -}}
{{- range $label, $needs := mergeOverwrite $plain $combined -}}
  {{- $_ := set $names (include "device-agent.derivedName" (list $entry.name (print "-" $label))) $needs -}}
{{- end -}}
{{- toJson $names -}}
{{- end -}}

{{/* The regular expression for a glob, as agent/model/glob.py reads it. Helm has no function that matches one. */}}
{{- define "device-agent.dra.regex" -}}
^
{{- range regexFindAll `(?s)\[(\\.|[^\\\]])+\]|\\?.` . -1 -}}
  {{- if eq . "*" }}.*
  {{- else if eq . "?" }}.
  {{- else if hasPrefix "[" . -}}
    {{- /* A backward range is empty in a glob, and an error here. No capability has NUL, which keeps the class from being empty. */ -}}
    {{- hasPrefix "[^" . | ternary "[^" "[" }}\x00
    {{- range regexFindAll `(?s)\\?.(-\\?.)?` (trimPrefix "[" . | trimPrefix "^" | trimSuffix "]") -1 -}}
      {{- $ends := regexReplaceAll `(?s)\\(.)` . "${1}" | splitList "" -}}
      {{- if le (first $ends) (last $ends) -}}
        {{- printf "%s-%s" (first $ends | regexQuoteMeta | replace "-" `\-`) (last $ends | regexQuoteMeta | replace "-" `\-`) -}}
      {{- end -}}
    {{- end }}]
  {{- else }}{{ trimPrefix `\` . | regexQuoteMeta }}
  {{- end -}}
{{- end -}}
$
{{- end -}}

{{/* The CEL for {driver, resource, needs}, by the formulas of agent/dra/attributes.py. */}}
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
