# Needs the zwave preset, `portable` and volumes/zwave-js-ui.yaml. For a stick that is in use, enter its security keys in
# the settings. Home Assistant connects to port 3000, which asks for no password.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: zwave-js-ui
spec:
  selector:
    matchLabels: {app: zwave-js-ui}
  # There is one stick, so the old pod has to go before the new one can start.
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: zwave-js-ui}
      annotations:
        # Z-Wave JS UI reads this as a file, from 11.11. Its server is off by default, and a soft reset takes a
        # 500-series stick off the USB bus.
        settings: '{"serverEnabled": true, "serverPort": 3000, "enableSoftReset": false}'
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
        - name: zwave-js-ui
          image: zwavejs/zwave-js-ui
          env:
            - {name: ZWAVE_PORT, value: /dev/zwave}
            - {name: ZWAVE_EXTERNAL_SETTINGS, value: /etc/zwave/settings.json}
          ports:
            - {name: http, containerPort: 8091}
            - {name: websocket, containerPort: 3000}
          resources:
            limits:
              devic.es/zwave: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: store, mountPath: /usr/src/app/store}
            - {name: settings, mountPath: /etc/zwave}
      volumes:
        - {name: store, persistentVolumeClaim: {claimName: zwave-js-ui}}
        - name: settings
          downwardAPI:
            items: [{path: settings.json, fieldRef: {fieldPath: "metadata.annotations['settings']"}}]
