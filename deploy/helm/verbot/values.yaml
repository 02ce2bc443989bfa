# An image with verbot on its PATH. Required.
image: ""
imagePullSecrets: []

# The policy. A change applies with no restart.
policy: |
  default deny
# More files beside it, by name, for include and set upstream-ca.
policyFiles: {}

# Names of Secrets, which only the proxy's pod mounts. The policy reads one as from=file:/run/verbot/secrets/NAME/KEY.
secrets: []
# A port for each postgres credential, by its name, as in {db: 5432}.
databasePorts: {}
# A Secret with the keys "identity" and "password", each of 32 random characters or more. If empty, the chart makes one.
identitySecret: ""

agent:
  # An image with /bin/sh, and the command to run in it. Both are required.
  image: ""
  command: []
  # A Deployment runs the command again whenever it ends; a Job runs it until it succeeds, or has failed a few times.
  kind: Deployment
  user: 65532
  env: []
  resources: {}
  # A volume source for /home/agent, where the command starts. If empty, an emptyDir.
  home: {}

proxy:
  drainSeconds: 25
  # For a cloud's workload identity. Its token is mounted only if one is named.
  serviceAccountName: ""
  env: []
  # NetworkPolicy egress rules. With this one, only verbot's policy bounds the proxy.
  egress: [{}]
  resources:
    requests: {cpu: 10m, memory: 64Mi}

metrics:
  # NetworkPolicy peers that may reach the port 9090 of the proxy's pod.
  from: []
