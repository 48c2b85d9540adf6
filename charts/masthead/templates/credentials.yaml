{{- if not .Values.credentials.existingSecret }}
{{- /* With cluster access, even an empty list is an object. Helm itself needs the permission to list Secrets. */}}
{{- if not (lookup "v1" "Secret" .Release.Namespace "") }}
  {{- fail "Without cluster access, every render would generate new credentials. Set credentials.existingSecret, or pass --dry-run=server." }}
{{- end }}
{{- $existing := (lookup "v1" "Secret" .Release.Namespace (include "masthead.credentials" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "masthead.metadata" (list . "credentials") | nindent 2 }}
type: Opaque
data:
  {{- /* Unused keys are generated too, so that all revisions have the same credentials after a rollback. */}}
  {{- range list "grpc-token" "grpc-read-only-token" "encryption-key" "operator-token" "viewer-token" "kafka-password" "kafka-reader-password" "redis-password" "publish-password" "read-password" }}
  {{ . }}: {{ get $existing . | default (randAlphaNum 32 | b64enc) | quote }}
  {{- end }}
  {{- /* KEDA reads a username only from a Secret. */}}
  kafka-username: {{ b64enc "masthead" }}
{{- end }}
