# EKS brings its own storage classes.
targetCustomizations:
  - clusterSelector:
      matchLabels: {provider.cattle.io: eks}
    doNotDeploy: true
