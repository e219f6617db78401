# A copy of agent/cluster/restricted_policy.yaml, written by `make chart`.
# The spec of the policy that agent/cluster/restricted.py explains.

failurePolicy: Fail
# What an object asks for cannot change, so its updates and its deletion are left alone.
# The API server's defaults are written out, or Argo CD reports the policy as OutOfSync.
matchConstraints:
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
    - apiGroups: [resource.k8s.io]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [resourceclaims, resourceclaimtemplates]
      scope: "*"
    - {apiGroups: [resource.k8s.io], apiVersions: [v1], operations: [UPDATE], resources: [resourceclaims/status], scope: "*"}
variables:
  # The agent and the chart fill in these three: all labels, a map from name to label, and pairs of a prefix and a
  # label, longest first.
  - {name: labels, expression: ""}
  - {name: names, expression: ""}
  - {name: prefixes, expression: ""}
  - name: object
    expression: |-
      dyn(object)
  # The API server lets an ephemeral container ask for nothing, and a pod's resize changes only CPU and memory.
  - name: ofPod
    expression: |-
      (variables.object.spec.?initContainers.orValue([]) + variables.object.spec.containers).map(c,
        c.?resources.?limits.orValue({}).filter(n, c.resources.limits[n] != '0') +
        c.?resources.?requests.orValue({}).filter(n, c.resources.requests[n] != '0'))
  - name: ofClaim
    expression: |-
      variables.object.spec.?spec.orValue(variables.object.spec).?devices.?requests.orValue([]).map(r,
        (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).map(ask, 'deviceclass.resource.kubernetes.io/' + ask.deviceClassName))
  # A claim that has its devices can still be released and deleted, but cannot take on another pod.
  - name: gains
    expression: |-
      !dyn(oldObject).?status.?allocation.hasValue() ||
      variables.object.?status.?reservedFor.orValue([]).exists(user,
        !dyn(oldObject).status.?reservedFor.orValue([]).exists(old, old.uid == user.uid))
  - name: ofAllocation
    expression: |-
      variables.object.?status.?allocation.?devices.?results.orValue([]).filter(r, variables.gains).map(r,
        ['pool:' + r.driver + '/' + r.pool.substring(r.pool.lastIndexOf('/') + 1)])
  # Lists of lists, since Kubernetes 1.30 cannot flatten them.
  - name: needed
    expression: |-
      (request.kind.kind == 'Pod' ? dyn(variables.ofPod) :
        request.operation == 'CREATE' ? dyn(variables.ofClaim) : dyn(variables.ofAllocation)).map(asked, asked.map(n,
        n in variables.names ? variables.names[n] :
          (variables.prefixes.filter(p, n.startsWith(p[0])) + [['', '']])[0][1]))
  - name: lacking
    expression: |-
      variables.labels.filter(label, variables.needed.exists(labels, label in labels) &&
        namespaceObject.metadata.?labels[?label].orValue('') != 'true')
validations:
  - expression: size(variables.lacking) == 0
    messageExpression: |-
      'it asks for a restricted device; to allow that in this namespace, run: kubectl label namespace ' +
      namespaceObject.metadata.name + ' ' +
      variables.lacking.map(label, string(label) + '=true').join(' ') + ' --overwrite'
    reason: Forbidden
