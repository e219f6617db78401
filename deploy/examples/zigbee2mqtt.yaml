# Needs the zigbee preset, `portable` and volumes/zigbee2mqtt.yaml. At first the pod waits, and its log says what to do.
# Set no serial port or adapter: Zigbee2MQTT finds both through udev, which knows no /dev/zigbee. For a stick that it does
# not recognise, set both: ZIGBEE2MQTT_CONFIG_SERIAL_PORT to /dev/zigbee, and ZIGBEE2MQTT_CONFIG_SERIAL_ADAPTER.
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
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        # Lets that user write to the volume.
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: zigbee2mqtt
          image: koenkk/zigbee2mqtt
          # Zigbee2MQTT erases a stick's network unless its data has that network's key. So it starts only on the stick
          # that you have named, and only with data, or once after you have asked for a new network.
          command:
            - sh
            - -ec
            - |
              data=$ZIGBEE2MQTT_DATA
              stick=$(printf %s "${DEVICE_ZIGBEE_SERIAL:-$NODE_NAME-$DEVICE_ZIGBEE_PORT}" | tr -c A-Za-z0-9 -)
              may_start() {
                if [ -e "$data/new-network.$stick" ]; then
                  rm -f "$data"/stick.*
                  mv "$data/new-network.$stick" "$data/stick.$stick"
                  return
                fi
                [ -e "$data/stick.$stick" ] && [ -s "$data/database.db" ] && [ -s "$data/configuration.yaml" ] &&
                  ! grep -q '^[^#]*GENERATE' "$data/configuration.yaml"
              }
              if ! may_start; then
                echo "Waiting: $data has no network that is known to be that of the stick $stick."
                echo "To keep the stick's network, copy Zigbee2MQTT's data folder there, and then run:"
                echo "  kubectl exec deploy/zigbee2mqtt -- touch $data/stick.$stick"
                echo "To ERASE the stick's network and make a new one, run:"
                echo "  kubectl exec deploy/zigbee2mqtt -- touch $data/new-network.$stick"
                trap 'exit 1' TERM
                until may_start; do sleep 1; done
              fi
              exec /sbin/tini -- node index.js
          env:
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            - {name: ZIGBEE2MQTT_DATA, value: /app/data}
            - {name: ZIGBEE2MQTT_CONFIG_MQTT_SERVER, value: "mqtt://mosquitto:1883"}
            # Its setup page would wait for an answer, and then save the port's name on this node.
            - {name: Z2M_ONBOARD_NO_SERVER, value: "1"}
            - {name: ZIGBEE2MQTT_CONFIG_FRONTEND_ENABLED, value: "true"}
          ports:
            - {name: http, containerPort: 8080}
          readinessProbe:
            tcpSocket: {port: http}
          resources:
            limits:
              devic.es/zigbee: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /app/data}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: zigbee2mqtt}}
