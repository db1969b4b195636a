apiVersion: v1
kind: Namespace
metadata:
  name: atoll-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Source: atoll-hub/templates/hub.yaml
apiVersion: v1
kind: Service
metadata:
  name: atoll-hub
  namespace: atoll-system
spec:
  type: ClusterIP
  selector: {app.kubernetes.io/name: atoll-hub}
  ports:
    - {name: nats, port: 4222, targetPort: nats}
    - {name: websocket, port: 443, targetPort: websocket}
---
# Source: atoll-hub/templates/hub.yaml
# Webhooks and metrics, apart from what agents reach.
apiVersion: v1
kind: Service
metadata:
  name: atoll-hub-http
  namespace: atoll-system
spec:
  selector: {app.kubernetes.io/name: atoll-hub}
  ports:
    - {name: http, port: 80, targetPort: http}
---
# Source: atoll-hub/templates/hub.yaml
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: atoll-hub
  namespace: atoll-system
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
      imagePullSecrets: []
      nodeSelector: {}
      tolerations: []
      containers:
        - name: hub
          image: "atoll:0.1.0"
          args:
            - hub
            - --dir=/var/lib/atoll/hub
            - --listen=0.0.0.0:4222
            - --websocket=0.0.0.0:8443
            - --http=0.0.0.0:8080
            - --host=atoll-hub.atoll-system.svc
          ports:
            - {name: nats, containerPort: 4222}
            - {name: websocket, containerPort: 8443}
            - {name: http, containerPort: 8080}
          env: []
          resources: {"requests":{"cpu":"100m","memory":"256Mi"}}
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
        resources:
          requests: {storage: "10Gi"}
