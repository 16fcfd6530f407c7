{{- range (include "allot.lasting" . | fromJson).items }}
---
{{ toYaml . }}
{{- end }}
