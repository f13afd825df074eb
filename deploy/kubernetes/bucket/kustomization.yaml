# The store without a ReadWriteMany volume. docs/how-to/bucket.md explains it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
configMapGenerator:
  - name: counterflow-bucket # Where the bucket is. Its keys are in two secrets.
    literals:
      - BUCKET=:s3:my-bucket/store
      - RCLONE_S3_PROVIDER=AWS
      - RCLONE_S3_REGION=us-east-1
      - RCLONE_S3_ENDPOINT=
      - RCLONE_CONFIG=/dev/null
      - COUNTERFLOW_STORE=/store
  - name: counterflow-bucket-script
    files: [bucket.sh]
patches:
  - path: volumes.yaml
  - path: replicas.yaml
  - path: writer.yaml
  - path: publish.yaml
    target:
      kind: CronJob
  - target:
      kind: PersistentVolumeClaim
      name: counterflow-kernels
    patch: |-
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: counterflow-kernels}
images:
  - name: rclone/rclone
    newTag: 1.73.3
