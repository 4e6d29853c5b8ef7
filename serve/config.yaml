# A model of each kind on a cluster: `serve deploy serve/config.yaml`. See docs/serving.md.
# Every node needs Analepsis installed, any model folders, and ANALEPSIS_API_KEY in Ray's environment.
http_options:
  host: 0.0.0.0
  port: 8000

applications:
  - name: analepsis
    import_path: serve.application:build
    args:
      models:
        - starter-prose
        - starter
        - starter-graph
      deadline: 120
    deployments:
      - name: Ingress
        num_replicas: 1
      - name: Prose
        ray_actor_options: &replica
          num_cpus: 2
          num_gpus: 0.25
          label_selector: {ray.io/market-type: "!spot"}
        # A batch is 32 stories, and costs little more than one.
        autoscaling_config: {min_replicas: 1, max_replicas: 4, target_ongoing_requests: 24}
      - name: BPOT
        ray_actor_options: *replica
        autoscaling_config: {min_replicas: 1, max_replicas: 2, target_ongoing_requests: 24}
      - name: GraphPlan
        ray_actor_options: *replica
        autoscaling_config: {min_replicas: 1, max_replicas: 2, target_ongoing_requests: 24}
