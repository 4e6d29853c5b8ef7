# A served BPOT model whose replicas follow the load. Needs KubeRay 1.6.
# Fill in the image and the bucket; see docs/cluster.md. This file has not been run.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: analepsis
spec:
  # As serve/config.yaml, which also shows GraphPlan.
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    applications:
      - name: analepsis
        import_path: serve.application:build
        args:
          models: ["mine=s3://YOUR-BUCKET/runs/mine/model"]
        deployments:
          - name: Ingress
            num_replicas: 1
          - name: Prose
            ray_actor_options: {num_cpus: 2, num_gpus: 0.25}
            autoscaling_config: {min_replicas: 1, max_replicas: 8, target_ongoing_requests: 24}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          # Yours, with rights to read the bucket.
          serviceAccountName: analepsis
          containers:
            - name: head
              image: &image YOUR-REGISTRY/analepsis:0.1.0
              # Ray's token does not guard Serve's port.
              env: &key
                - name: ANALEPSIS_API_KEY
                  valueFrom:
                    secretKeyRef: {name: analepsis, key: api-key}
              ports:
                - {name: gcs-server, containerPort: 6379}
                - {name: dashboard, containerPort: 8265}
                - {name: serve, containerPort: 8000}
              resources:
                limits: {cpu: "2", memory: 8Gi}

    workerGroupSpecs:
      - groupName: replicas
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {}
        template:
          spec:
            serviceAccountName: analepsis
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: replicas
                image: *image
                env: *key
                resources:
                  limits: {cpu: "8", memory: 24Gi, nvidia.com/gpu: "1"}
