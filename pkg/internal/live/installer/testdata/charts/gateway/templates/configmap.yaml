{{- with .Values.refusal }}{{ fail . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Values.object | default (printf "%s-%s" .Release.Name .Values.defaults.object) }}
