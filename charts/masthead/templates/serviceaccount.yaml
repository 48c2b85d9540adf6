apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "masthead.metadata" (list . "") | nindent 2 }}
automountServiceAccountToken: false
