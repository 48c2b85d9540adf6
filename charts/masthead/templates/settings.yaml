apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "masthead.metadata" (list . "settings") | nindent 2 }}
data:
  masthead.toml: |
    {{- include "masthead.settings" . | nindent 4 }}
