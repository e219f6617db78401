# Needs the zigbee preset. The pod follows the stick to whichever node has it.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zigbee2mqtt
spec:
  selector:
    matchLabels: {app: zigbee2mqtt}
  # There is one stick, so the old pod has to go before the new one can start.
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: zigbee2mqtt}
    spec:
      containers:
        - name: zigbee2mqtt
          image: koenkk/zigbee2mqtt
          env:
            - {name: ZIGBEE2MQTT_CONFIG_SERIAL_PORT, value: /dev/zigbee}
          resources:
            limits:
              devic.es/zigbee: 1
          volumeMounts:
            - {name: data, mountPath: /app/data}
      volumes:
        # Use a PersistentVolumeClaim, or every new pod forgets the paired devices.
        - {name: data, emptyDir: {}}
