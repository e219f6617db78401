# Keeps Jellyfin's settings, users and library. `kubectl delete` of this file deletes them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: jellyfin
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 10Gi}
