# One training run on a cluster of its own, which goes when the run ends. Needs KubeRay 1.6.
# Fill in the image and the bucket; see docs/cluster.md. This file has not been run.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: analepsis-train
spec:
  entrypoint: >-
    python rl/train.py --data s3://YOUR-BUCKET/data/stories.csv --out runs/mine
    learners=4 actors=2 staleness=1 batch_size=32
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {version: v2, idleTimeoutSeconds: 300}

    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          # Yours, with rights to the bucket.
          serviceAccountName: analepsis
          containers:
            - name: head
              image: &image YOUR-REGISTRY/analepsis:0.1.0
              env:
                - {name: ANALEPSIS_STORAGE, value: "s3://YOUR-BUCKET"}
                # The groups below, which Ray does not tell a job about until they have pods.
                - name: ANALEPSIS_NODE_TYPES
                  value: |
                    learner: {resources: {CPU: 16, GPU: 4, learner: 1}, max_workers: 2}
                    rollout: {resources: {CPU: 4, GPU: 1, rollout: 1}, max_workers: 4}
              resources:
                limits: {cpu: "4", memory: 24Gi, ephemeral-storage: 60Gi}

    # The resources `learner` and `rollout` mark the pods on which a job puts each role.
    workerGroupSpecs:
      - groupName: learner
        replicas: 0
        minReplicas: 0
        maxReplicas: 2
        rayStartParams: {resources: '"{\"learner\": 1}"'}
        template:
          spec:
            tolerations: &gpu
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: learner
                image: *image
                resources:
                  limits: {cpu: "16", memory: 96Gi, nvidia.com/gpu: "4"}

      # Add the nodeSelector of your spot pool here.
      - groupName: rollout
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {resources: '"{\"rollout\": 1}"'}
        template:
          spec:
            tolerations: *gpu
            containers:
              - name: rollout
                image: *image
                resources:
                  limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}
