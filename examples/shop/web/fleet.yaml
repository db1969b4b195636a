# Each site fetches the chart from a registry of its own.
defaultNamespace: shop
helm:
  releaseName: web
  chart: web
  version: 1.0.0
  repo: https://charts.dev.example.com
  values:
    greeting: hello from ${ .ClusterName }
targetCustomizations:
  - clusterSelector:
      matchLabels: {env: prod}
    helm:
      repo: https://charts.prod.example.com
      values: {replicas: 3}
  - clusterSelector:
      matchLabels: {env: dr}
    helm:
      repo: https://charts.dr.example.com
