{{- if or .Values.join .Values.token }}
{{- if and .Values.token (not .Values.name) }}{{ fail "with a token, set name too" }}{{ end }}
apiVersion: v1
kind: Secret
metadata:
  name: atoll-agent
  namespace: {{ .Release.Namespace }}
data:
  join: {{ b64enc .Values.join | quote }}
  token: {{ b64enc .Values.token | quote }}
{{- end }}
