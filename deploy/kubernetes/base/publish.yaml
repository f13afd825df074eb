# The template of a job that trains a model and publishes it. Applying this trains nothing. To run it:
#   kubectl create job JOB --from=cronjob/counterflow-publish
apiVersion: batch/v1
kind: CronJob
metadata:
  name: counterflow-publish
spec:
  suspend: true # Lift this to run it on the schedule as well.
  schedule: "@weekly"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 2
      ttlSecondsAfterFinished: 86400
      template:
        metadata:
          labels:
            app.kubernetes.io/component: publish
        spec:
          restartPolicy: OnFailure # Only the container that failed runs again.
          enableServiceLinks: false
          automountServiceAccountToken: false
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: counterflow
              image: counterflow
              args: [demo, --no-serve, --store, /store]
              envFrom:
                - configMapRef: {name: counterflow}
              env:
                - name: OMP_NUM_THREADS # PyTorch would start a thread for each of the machine's cores.
                  value: "2"
              resources:
                requests:
                  cpu: "2"
                  memory: 2Gi
                limits:
                  memory: 4Gi
              securityContext:
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: store, mountPath: /store}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - name: store
              persistentVolumeClaim: {claimName: counterflow-store}
            - name: tmp
              emptyDir: {}
