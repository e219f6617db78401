# Needs the dri preset. Meets the restricted Pod Security level, and opens its GPU.
apiVersion: v1
kind: Pod
metadata:
  name: non-root
spec:
  restartPolicy: Never
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    # The device keeps the group that it has on the host. A pod finds the number in DEVICE_DRI_GID.
    supplementalGroups: [104]
    seccompProfile: {type: RuntimeDefault}
  containers:
    - name: app
      image: busybox
      command: [sh, -c, 'exec 3<>"$DEVICE_DRI_PATH" && echo "opened $DEVICE_DRI_PATH"']
      resources:
        limits:
          devic.es/dri-VAProfileH264High: 1
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
