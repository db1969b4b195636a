apiVersion: v1
kind: Service
metadata:
  name: atoll-hub
  namespace: {{ .Release.Namespace }}
spec:
  type: {{ .Values.serviceType }}
  selector: {app.kubernetes.io/name: atoll-hub}
  ports:
    - {name: nats, port: 4222, targetPort: nats}
    - {name: websocket, port: 443, targetPort: websocket}
---
# Webhooks and metrics, apart from what agents reach.
apiVersion: v1
kind: Service
metadata:
  name: atoll-hub-http
  namespace: {{ .Release.Namespace }}
spec:
  selector: {app.kubernetes.io/name: atoll-hub}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: atoll-hub
  namespace: {{ .Release.Namespace }}
spec:
  serviceName: atoll-hub
  selector:
    matchLabels: {app.kubernetes.io/name: atoll-hub}
  template:
    metadata:
      labels: {app.kubernetes.io/name: atoll-hub}
    spec:
      automountServiceAccountToken: false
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
        - name: hub
          image: {{ quote .Values.image }}
          args:
            - hub
            - --dir=/var/lib/atoll/hub
            - --listen=0.0.0.0:4222
            - --websocket=0.0.0.0:8443
            - --http=0.0.0.0:8080
            - --host=atoll-hub.{{ .Release.Namespace }}.svc
            {{- range .Values.hosts }}
            - {{ print "--host=" . | quote }}
            {{- end }}
            {{- range .Values.args }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: websocket, containerPort: 8443}
            - {name: http, containerPort: 8080}
          env: {{ toJson .Values.env }}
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
            - {name: data, mountPath: /var/lib/atoll}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.storageClassName }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests: {storage: {{ quote .Values.storage }}}
