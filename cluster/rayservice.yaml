# Serves a store, and follows its changes. Set the image and the bucket, then:
#   kubectl create secret generic cl-ray --from-env-file=secrets.env    # AWS_* settings and CL_RAY_API_KEY
#   kubectl apply -f cluster/rayservice.yaml
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: cl-ray
spec:
  serveConfigV2: |
    http_options:
      host: 0.0.0.0
      port: 8000
    applications:
      - name: cl-ray
        import_path: cl_ray.serving:build
        route_prefix: /
        args:
          store: s3://my-bucket/stores/roads
          host: 0.0.0.0 # As above, so that it refuses to start without CL_RAY_API_KEY.
          routers: 2
          max_replicas: 4
          cpus: 2
          gpus: 0.25
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # KubeRay makes the token, and keeps it in a Secret named after the cluster.
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 300
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # No expert runs here.
      template:
        spec:
          containers:
            - name: head
              image: cl-ray:0.2.0
              envFrom:
                - secretRef: {name: cl-ray}
              resources:
                requests: {cpu: "4", memory: 16Gi}
                limits: {cpu: "4", memory: 16Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 1
        minReplicas: 1
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: cl-ray:0.2.0
                envFrom:
                  - secretRef: {name: cl-ray}
                resources:
                  requests: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
                  limits: {cpu: "8", memory: 32Gi, nvidia.com/gpu: "1"}
