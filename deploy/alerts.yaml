# Example rules for Prometheus.
groups:
  - name: atoll
    rules:
      - alert: AtollNoHubLeads
        expr: max(atoll_hub_leading) == 0 or absent(atoll_hub_leading)
        for: 2m
        annotations: {summary: "No hub leads. Clusters keep what they run, and get nothing new."}
      - alert: AtollClustersOffline
        expr: atoll_clusters{state="offline"} > 0
        for: 30m
        annotations: {summary: "{{ $value }} clusters are offline. Run `atoll cluster list`."}
      - alert: AtollDeploymentsFailing
        expr: atoll_deployments{state=~"ErrApplied|Fallback"} > 0
        for: 15m
        annotations: {summary: "{{ $value }} deployments are in {{ $labels.state }}. Run `atoll why`."}
      - alert: AtollRolloutStopped
        expr: atoll_rollouts{phase=~"Halted|RolledBack"} > 0
        annotations: {summary: "{{ $value }} rollouts are {{ $labels.phase }}. Run `atoll why`."}
      - alert: AtollSourceFailing
        expr: atoll_sources_failing > 0
        for: 15m
        annotations: {summary: "{{ $value }} sources fail. Run `atoll get sources`."}
      - alert: AtollRemovalsHeld
        expr: atoll_removals_held > 0
        annotations: {summary: "{{ $value }} removals wait for `atoll approve`."}
      - alert: AtollAssignmentsForged
        expr: increase(atoll_agent_assignments_ignored_total{reason!="replayed"}[10m]) > 0
        annotations: {summary: "An agent was sent an assignment that its hub did not make for it."}
