# A sweep as a KubeRay RayJob (KubeRay 1.5.1 or later), on spot GPU nodes that the autoscaler adds.
#   kubectl create configmap sweep --from-file=sweep.yaml
#   kubectl create secret generic sweep --from-env-file=secrets.env   # PGPASSWORD and the AWS_* keys
#   kubectl apply --filename rayjob.yaml
# The sweep file needs `storage`, `ledger` and `tracking`, so that a retry on a new cluster carries on, and
# `resources: {gpus: 1, parallel: 8}`, which the autoscaler sees. Name its data with `dataset`, or mount it.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: sweep
spec:
  entrypoint: sh -c "cp /sweep/* ~ && exec shiftsweep run ~/sweep.yaml --address auto"
  backoffLimit: 5
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 3600  # The head has the log that a failure points to.
  rayClusterSpec:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    authOptions: {mode: token}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "0"}
      template:
        spec:
          containers:
            - name: head
              image: &image shiftsweep:0.1.0  # as you have pushed it
              envFrom: &secrets [{secretRef: {name: sweep}}]
              resources: {limits: {cpu: "2", memory: 8Gi}}
              volumeMounts: [{name: sweep, mountPath: /sweep}]
          volumes: [{name: sweep, configMap: {name: sweep}}]
    workerGroupSpecs:
      - groupName: spot-gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 8
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            # These are GKE's names for spot nodes. Other clouds have their own.
            nodeSelector: {cloud.google.com/gke-spot: "true"}
            tolerations:
              - {key: cloud.google.com/gke-spot, operator: Exists, effect: NoSchedule}
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            containers:
              - name: worker
                image: *image
                envFrom: *secrets
                resources: {limits: {cpu: "4", memory: 24Gi, nvidia.com/gpu: "1"}}
