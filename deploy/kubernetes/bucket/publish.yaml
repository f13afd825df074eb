# The job has three steps in turn: prepare the volume, run the base's command, and push.
- op: move
  from: /spec/jobTemplate/spec/template/spec/containers
  path: /spec/jobTemplate/spec/template/spec/initContainers
- op: add
  path: /spec/jobTemplate/spec/template/spec/initContainers/0
  value: &rclone
    name: prepare
    command: [sh, /scripts/bucket.sh, prepare]
    image: rclone/rclone
    envFrom:
      - configMapRef: {name: counterflow-bucket}
      - secretRef: {name: counterflow-bucket-write}
    resources:
      requests: {cpu: 100m, memory: 128Mi}
      limits: {memory: 512Mi}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: store, mountPath: /store}
      - {name: script, mountPath: /scripts}
- op: add
  path: /spec/jobTemplate/spec/template/spec/containers
  value:
    - <<: *rclone
      name: push
      command: [sh, /scripts/bucket.sh, push]
- op: add
  path: /spec/jobTemplate/spec/template/spec/volumes/-
  value: {name: script, configMap: {name: counterflow-bucket-script}}
- op: add
  path: /spec/jobTemplate/spec/template/spec/affinity
  value:
    podAffinity: # With the writer, which holds the volume, if it is running.
      requiredDuringSchedulingIgnoredDuringExecution:
        - topologyKey: kubernetes.io/hostname
          labelSelector:
            matchLabels: {app.kubernetes.io/name: counterflow}
            matchExpressions:
              - {key: app.kubernetes.io/component, operator: In, values: [writer, publish]}
