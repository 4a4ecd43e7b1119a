# Learns a config on GPU workers that exist only while there is work. Set the image and the bucket, then:
#   kubectl create secret generic cl-ray --from-env-file=secrets.env    # AWS_* settings
#   kubectl apply -f cluster/rayjob.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: cl-ray-train
spec:
  entrypoint: cl-ray train s3://my-bucket/roads.yaml resources.gpus=1 # Ray cannot tell what unstarted workers have.
  backoffLimit: 2 # After a lost head, a new cluster resumes from the checkpoints in the store.
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 600
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions:
      mode: token # KubeRay makes the token, and keeps it in a Secret named after the cluster.
    enableInTreeAutoscaling: true
    autoscalerOptions:
      idleTimeoutSeconds: 120
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # No expert trains here. Each running job keeps a controller here, in memory.
      template:
        spec:
          containers:
            - name: head
              image: cl-ray:0.2.0
              envFrom:
                - secretRef: {name: cl-ray}
              resources:
                requests: {cpu: "4", memory: 24Gi}
                limits: {cpu: "4", memory: 24Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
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
