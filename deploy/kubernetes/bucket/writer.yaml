# The writer keeps the store and its journal on a volume, and every change there is pushed to the bucket.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: counterflow-writer
spec:
  template:
    spec:
      terminationGracePeriodSeconds: 120 # The last push follows the draining.
      affinity:
        podAffinity: # With a job that holds the volume, if one is running.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: counterflow}
                matchExpressions:
                  - {key: app.kubernetes.io/component, operator: In, values: [writer, publish]}
      initContainers:
        - &rclone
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
        - <<: *rclone
          name: keep-pushing
          command: [sh, /scripts/bucket.sh, keep, push]
          restartPolicy: Always # A sidecar, which runs beside the server and stops after it.
      volumes:
        - {name: kernels, persistentVolumeClaim: null, emptyDir: {}}
        - {name: script, configMap: {name: counterflow-bucket-script}}
