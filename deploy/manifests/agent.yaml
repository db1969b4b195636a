apiVersion: v1
kind: Namespace
metadata:
  name: atoll-system
  labels:
    pod-security.kubernetes.io/enforce: restricted
    pod-security.kubernetes.io/warn: restricted
---
# Source: atoll-agent/templates/agent.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: atoll-agent
  namespace: atoll-system
---
# Source: atoll-agent/templates/agent.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: atoll-agent-atoll-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "cluster-admin"}
subjects:
  - {kind: ServiceAccount, name: atoll-agent, namespace: atoll-system}
---
# Source: atoll-agent/templates/agent.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: atoll-agent
  namespace: atoll-system
spec:
  # An agent is ready once it holds the Lease, which the old one must first give up.
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: atoll-agent}
  template:
    metadata:
      labels: {app.kubernetes.io/name: atoll-agent}
    spec:
      serviceAccountName: atoll-agent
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
        - name: agent
          image: "atoll:0.1.0"
          args:
            - agent
            - --join=/etc/atoll/join
            - --namespace=atoll-system
            - --http=0.0.0.0:8080
          ports:
            - {name: http, containerPort: 8080}
          # glibc otherwise keeps a heap for each thread, and gives little of them back.
          env: [{"name":"MALLOC_ARENA_MAX","value":"1"}]
          resources: {"requests":{"cpu":"50m","memory":"128Mi"}}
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
