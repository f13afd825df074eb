# What the serving and training pods share.
- op: add
  path: /spec/template/spec/enableServiceLinks
  value: false # Or the Service named counterflow would set COUNTERFLOW_PORT to tcp://ADDRESS:80.
- op: add
  path: /spec/template/spec/automountServiceAccountToken
  value: false
- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    runAsUser: 10001
    runAsGroup: 10001
    fsGroup: 10001
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile:
      type: RuntimeDefault
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities:
      drop: [ALL]
- op: add
  path: /spec/template/spec/volumes
  value:
    - name: store
      persistentVolumeClaim:
        claimName: counterflow-store
    - name: tmp
      emptyDir: {}
