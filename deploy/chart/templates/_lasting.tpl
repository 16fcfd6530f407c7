{{/*
The objects of files/ that become the cluster's own: queues, priority classes, and what holds shared
GPUs. Yields {"items": [...]}.

Helm refuses to install over an object that another made, and deletes one that drops out of the
release. So one that exists is left out, unless the release holds it, and then it is rendered as it
stands. What the release holds is noted on the service account, since an object that was replaced no
longer shows it.
*/}}
{{- define "allot.lasting" -}}
{{- $account := lookup "v1" "ServiceAccount" .Release.Namespace "allot" -}}
{{- $held := dig "metadata" "annotations" "allot.scheduler/holds" "" $account | splitList "," -}}
{{- $wanted := list -}}
{{- range $file, $enabled := dict "defaults" .Values.defaults.enabled "gpu-sharing" .Values.gpuSharing.enabled -}}
  {{- range $.Files.Get (printf "files/%s.yaml" $file) | splitList "\n---\n" -}}
    {{- $object := fromYaml . -}}
    {{- $isHome := and (eq $object.kind "Namespace") (has $object.metadata.name (list "kai-scheduler" $.Release.Namespace)) -}}
    {{- if and $enabled (not $isHome) (not $.Values.shadow) }}{{ $wanted = append $wanted $object }}{{ end -}}
  {{- end -}}
{{- end -}}
{{- $items := list -}}
{{- range $object := $wanted -}}
  {{- $live := dict -}}
  {{- if $.Capabilities.APIVersions.Has $object.apiVersion -}}
    {{- $live = lookup $object.apiVersion $object.kind (get $object.metadata "namespace") $object.metadata.name -}}
  {{- end -}}
  {{- if or (not $live) (has (printf "%s/%s" $object.kind $object.metadata.name) $held) -}}
    {{- $_ := set $object.metadata "annotations" (dict "helm.sh/resource-policy" "keep") -}}
    {{- if $live }}{{ $object = merge (omit $live "metadata" "status") (pick $object "metadata") }}{{ end -}}
    {{- $items = append $items $object -}}
  {{- end -}}
{{- end -}}
{{- dict "items" $items | toJson -}}
{{- end }}
