# Built from deploy/Containerfile.
image: atoll:0.1.0
imagePullSecrets: []

# The agent reads the Secret atoll-agent: its key `join`, or with `name` its key `token`.
# Set one of these with --set-file to have the chart make that Secret.
join: ""
token: ""
# The name to enrol under, with a token.
name: ""

# It applies whatever bundles hold, so it needs every right that they do.
clusterRole: cluster-admin

# Further flags of `atoll agent`, and variables such as HTTPS_PROXY.
args: []
env: []
resources:
  requests: {cpu: 50m, memory: 128Mi}
nodeSelector: {}
tolerations: []
