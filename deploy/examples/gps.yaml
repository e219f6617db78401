# Needs `gps` from deploy/values/recipes.yaml, and `portable`. Serves the receiver's position to the cluster.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gps
spec:
  selector:
    matchLabels: {app: gps}
  # There is one receiver, so the old pod has to go before the new one can start.
  strategy: {type: Recreate}
  template:
    metadata:
      labels: {app: gps}
    spec:
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gps
          # Put an image with Debian's gpsd here.
          image: registry.example.com/gpsd
          # Without --readonly, gpsd changes the settings of a receiver that it knows.
          command: [gpsd, --readonly, --foreground, --nowait, --listenany, /dev/gps0]
          ports:
            - {name: gpsd, containerPort: 2947}
          resources:
            limits:
              devic.es/gps: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
