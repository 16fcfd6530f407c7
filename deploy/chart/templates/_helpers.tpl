{{/* A cluster has one allot, so names are fixed and do not follow the release. */}}

{{/* Takes (list $ COMPONENT). */}}
{{- define "allot.labels" -}}
{{- $chart := (first .).Chart -}}
app.kubernetes.io/name: allot
app.kubernetes.io/component: {{ last . }}
app.kubernetes.io/version: {{ $chart.AppVersion | quote }}
{{- end }}

{{- define "allot.selector" -}}
app.kubernetes.io/name: allot
app.kubernetes.io/component: scheduler
{{- end }}

{{- define "allot.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: allot
    namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{- define "allot.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest }}{{ $image.repository }}@{{ $image.digest }}
{{- else }}{{ $image.repository }}:{{ $image.tag | default .Chart.AppVersion }}
{{- end }}
{{- end }}

{{- define "allot.schedulerNames" -}}
{{ prepend .Values.schedulerNames .Values.defaultSchedulerName | compact | uniq | join "," }}
{{- end }}
