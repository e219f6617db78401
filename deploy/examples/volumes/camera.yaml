# Keeps the recordings. `kubectl delete` of this file deletes them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: camera
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
