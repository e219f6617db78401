# A DaemonSet as people write it for generic-device-plugin, with the limits that docs/migration.md gives.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: device-agent
spec:
  selector:
    matchLabels: {app: plugin}
  template:
    metadata:
      labels: {app: plugin}
    spec:
      containers:
        - name: plugin
          image: replaced-by-the-test
          args:
            - --domain
            - squat.ai
            - --device
            - |
              name: serial
              groups:
                - paths: [{path: /dev/ttyUSB*}]
                - paths: [{path: /dev/ttyACM*}]
            - --device
            - '{"name": "fuse", "groups": [{"count": 10, "paths": [{"path": "/dev/fuse"}]}]}'
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 128Mi}
          ports:
            - {name: http, containerPort: 8080}
          securityContext: {privileged: true}
          volumeMounts:
            - {name: plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: dev, mountPath: /dev}
      volumes:
        - {name: plugins, hostPath: {path: /var/lib/kubelet/device-plugins}}
        - {name: dev, hostPath: {path: /dev}}
