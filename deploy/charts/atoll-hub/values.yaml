# Built from deploy/Containerfile.
image: atoll:0.1.0
imagePullSecrets: []

# The names by which operators reach the broker, for its certificate.
hosts: []
# Of the Service that agents connect to: port 4222, or 443 by WebSocket.
serviceType: ClusterIP
storage: 10Gi
storageClassName: ""

# Further flags of `atoll hub`, and variables.
args: []
env: []
resources:
  requests: {cpu: 100m, memory: 256Mi}
nodeSelector: {}
tolerations: []
