{{/* A pod template. Takes (list $ COMPONENT); only the component "scheduler" has the webhook and the ledger. */}}
{{- define "allot.pod" -}}
{{- $root := first . -}}
{{- $values := $root.Values -}}
{{- $main := eq (last .) "scheduler" -}}
{{- $webhook := and $main $values.webhook.enabled (not $values.shadow) -}}
metadata:
  labels:
    {{- merge (include "allot.labels" . | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  {{- with $values.podAnnotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  serviceAccountName: allot
  enableServiceLinks: false
  securityContext:
    {{- toYaml $values.podSecurityContext | nindent 4 }}
  {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $key }}
  {{- dict $key . | toYaml | nindent 2 }}
  {{- end }}
  {{- end }}
  {{- if not $values.affinity }}
  affinity:
    podAntiAffinity:
      preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 100
          podAffinityTerm:
            topologyKey: kubernetes.io/hostname
            labelSelector:
              matchLabels:
                app.kubernetes.io/name: allot
                app.kubernetes.io/component: {{ last . }}
  {{- end }}
  containers:
    - name: allot
      image: {{ include "allot.image" $root | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      command: [allot]
      args:
        - scheduler
        - {{ $values.shadow | ternary "--shadow" "--leader-elect" }}
        - --log-level={{ $values.log.level }}
        - --log-format={{ $values.log.format }}
        - --listen={{ $values.listenHost }}:{{ $values.http.port }}
        - --system-namespace={{ $root.Release.Namespace }}
        - --scheduler-names={{ include "allot.schedulerNames" $root }}
        - --reservation-image={{ include "allot.image" $root }}
        {{- if $main }}
        - --ledger=/var/lib/allot/ledger.db
        {{- if $values.shardDeployments.enabled }}
        - --shard-deployments
        {{- end }}
        {{- end }}
        {{- if $webhook }}
        - --webhook-listen={{ $values.listenHost }}:{{ $values.webhook.port }}
        - --webhook-service=allot-webhook
        {{- end }}
        {{- range $values.scheduler.extraArgs }}
        - {{ quote . }}
        {{- end }}
      ports:
        - {name: http, containerPort: {{ $values.http.port }}}
        {{- if $webhook }}
        - {name: webhook, containerPort: {{ $values.webhook.port }}}
        {{- end }}
      readinessProbe:
        httpGet: {path: /readyz, port: http}
        periodSeconds: 2
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {path: /healthz, port: http}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      {{- if $webhook }}
      # It answers until the Service has stopped sending it requests.
      lifecycle:
        preStop:
          sleep: {seconds: 3}
      {{- end }}
      terminationMessagePolicy: FallbackToLogsOnError
      resources:
        {{- toYaml $values.resources | nindent 8 }}
      securityContext:
        {{- toYaml $values.securityContext | nindent 8 }}
      {{- if $main }}
      volumeMounts:
        - {name: ledger, mountPath: /var/lib/allot}
      {{- end }}
  {{- if and $main (not $values.ledger.persistence.enabled) }}
  volumes:
    - name: ledger
      emptyDir: {}
  {{- end }}
{{- end }}
