apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: device-agent
  namespace: device-agent
  labels:
    app.kubernetes.io/name: device-agent
    app.kubernetes.io/instance: device-agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: device-agent
      app.kubernetes.io/instance: device-agent
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      # With two agents on a node, the kubelet drops the new one's resources when the old one leaves.
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: device-agent
        app.kubernetes.io/name: device-agent
    spec:
      serviceAccountName: default
      serviceAccount: default
      automountServiceAccountToken: false
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: agent
          image: device-agent
          imagePullPolicy: IfNotPresent
          args:
            - --config=/etc/device-agent/config.yaml
            - --listen=:8080
            - --plugin-directory=/var/lib/kubelet/device-plugins
            - --kubelet-root=/var/lib/kubelet
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 20
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          resources:
            limits:
              memory: 256Mi
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            privileged: true
            readOnlyRootFilesystem: true
            runAsUser: 0
          # The default path would be a file in the host's /dev.
          terminationMessagePath: /run/termination-log
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/device-agent, readOnly: true}
            - {name: dev, mountPath: /dev, readOnly: true}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            - {name: udev, mountPath: /run/udev, readOnly: true}
      volumes:
        - name: config
          configMap: {name: device-agent}
        - name: dev
          hostPath: {path: /dev, type: Directory}
        - name: device-plugins
          hostPath: {path: /var/lib/kubelet/device-plugins, type: Directory}
        - name: pod-resources
          hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}
        - name: udev
          hostPath: {path: /run/udev, type: DirectoryOrCreate}
