{{- $tls := .Values.grpc.tls }}
{{- $hasPrivateCa := and $tls.existingSecret $tls.caKey }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "masthead.metadata" (list . "selftest") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    # The pod stays until the next test, for `helm test --logs`.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "masthead.podSpec" . | nindent 2 }}
  {{- include "masthead.scheduling" .Values.serviceDefaults | indent 2 }}
  restartPolicy: Never
  containers:
    - name: selftest
      image: {{ include "masthead.image" . | quote }}
      imagePullPolicy: {{ .Values.image.pullPolicy }}
      command: [masthead]
      args: [selftest, --cluster, "{{ include "masthead.host" (list . "ingest") }}:50051", --timeout, "240"]
      env:
        {{- include "masthead.secretEnvVar" (list "MASTHEAD_CLIENT__TOKEN" (include "masthead.credentials" .) "grpc-token") | nindent 8 }}
        - {name: MASTHEAD_CLIENT__TLS, value: "{{ not (empty $tls.existingSecret) }}"}
        {{- if $hasPrivateCa }}
        - {name: MASTHEAD_CLIENT__TLS_CA_FILE, value: /etc/masthead-tls/ca.crt}
        {{- end }}
      resources:
        requests: {cpu: 100m, memory: 256Mi}
        limits: {memory: 1Gi}
      {{- include "masthead.containerSecurityContext" . | nindent 6 }}
      volumeMounts:
        - {name: scratch, mountPath: /tmp}
        {{- if $hasPrivateCa }}
        - {name: tls, mountPath: /etc/masthead-tls, readOnly: true}
        {{- end }}
  volumes:
    - name: scratch
      emptyDir: {sizeLimit: 64Mi}
    {{- if $hasPrivateCa }}
    - name: tls
      secret:
        secretName: {{ quote $tls.existingSecret }}
        items: [{key: {{ quote $tls.caKey }}, path: ca.crt}]
    {{- end }}
