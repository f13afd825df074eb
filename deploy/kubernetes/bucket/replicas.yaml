# Each replica pulls its own copy of the store before it starts, and then keeps that in step.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: counterflow
spec:
  template:
    spec:
      initContainers:
        - &rclone
          name: pull
          command: [sh, /scripts/bucket.sh, pull]
          image: rclone/rclone
          envFrom:
            - configMapRef: {name: counterflow-bucket}
            - secretRef: {name: counterflow-bucket-read}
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
          name: keep-pulling
          command: [sh, /scripts/bucket.sh, keep, pull]
          restartPolicy: Always # A sidecar, which runs beside the server.
      volumes:
        - {name: store, persistentVolumeClaim: null, emptyDir: {}}
        - {name: kernels, persistentVolumeClaim: null, emptyDir: {}}
        - {name: script, configMap: {name: counterflow-bucket-script}}
