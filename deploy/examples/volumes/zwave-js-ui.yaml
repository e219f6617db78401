# Keeps the Z-Wave network's keys and its devices' names. `kubectl delete` of this file deletes them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: zwave-js-ui
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 2Gi}
