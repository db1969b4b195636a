apiVersion: v1
kind: ServiceAccount
metadata:
  name: atoll-agent
  namespace: {{ .Release.Namespace }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: atoll-agent-{{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote .Values.clusterRole }}}
subjects:
  - {kind: ServiceAccount, name: atoll-agent, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: atoll-agent
  namespace: {{ .Release.Namespace }}
spec:
  # An agent is ready once it holds the Lease, which the old one must first give up.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: atoll-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: atoll-agent}
      {{- with print .Values.join .Values.token }}
      annotations: {atoll/identity: {{ sha256sum . | quote }}}
      {{- end }}
    spec:
      serviceAccountName: atoll-agent
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      containers:
        - name: agent
          image: {{ quote .Values.image }}
          args:
            - agent
            {{- if .Values.name }}
            - --token=/etc/atoll/token
            - {{ print "--name=" .Values.name | quote }}
            {{- else }}
            - --join=/etc/atoll/join
            {{- end }}
            - --namespace={{ .Release.Namespace }}
            - --http=0.0.0.0:8080
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
          # glibc otherwise keeps a heap for each thread, and gives little of them back.
          env: {{ prepend (.Values.env | default list) (dict "name" "MALLOC_ARENA_MAX" "value" "1") | toJson }}
          resources: {{ toJson .Values.resources }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: identity, mountPath: /etc/atoll, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: identity, secret: {secretName: atoll-agent}}
        - {name: scratch, emptyDir: {}}
