# Keeps the Zigbee network's key and its paired devices. `kubectl delete` of this file deletes them.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: zigbee2mqtt
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests: {storage: 1Gi}
