# The value's default, and the policy that agent/cluster/restricted.py explains, less its tables. Written by `make chart`.
default: [bluetooth, uinput]
spec:
  failurePolicy: Fail
  matchConstraints:
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
    - apiGroups: ['']
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
      scope: '*'
    - apiGroups: [resource.k8s.io]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [resourceclaims, resourceclaimtemplates]
      scope: '*'
    - apiGroups: [resource.k8s.io]
      apiVersions: [v1]
      operations: [UPDATE]
      resources: [resourceclaims/status]
      scope: '*'
  variables:
  - {name: labels, expression: ''}
  - {name: names, expression: ''}
  - {name: prefixes, expression: ''}
  - {name: object, expression: dyn(object)}
  - name: ofPod
    expression: |-
      (variables.object.spec.?initContainers.orValue([]) + variables.object.spec.containers).map(c,
        c.?resources.?limits.orValue({}).filter(n, c.resources.limits[n] != '0') +
        c.?resources.?requests.orValue({}).filter(n, c.resources.requests[n] != '0'))
  - name: ofClaim
    expression: |-
      variables.object.spec.?spec.orValue(variables.object.spec).?devices.?requests.orValue([]).map(r,
        (has(r.exactly) ? [r.exactly] : r.?firstAvailable.orValue([])).map(ask, 'deviceclass.resource.kubernetes.io/' + ask.deviceClassName))
  - name: gains
    expression: |-
      !dyn(oldObject).?status.?allocation.hasValue() ||
      variables.object.?status.?reservedFor.orValue([]).exists(user,
        !dyn(oldObject).status.?reservedFor.orValue([]).exists(old, old.uid == user.uid))
  - name: ofAllocation
    expression: |-
      variables.object.?status.?allocation.?devices.?results.orValue([]).filter(r, variables.gains).map(r,
        ['pool:' + r.driver + '/' + r.pool.substring(r.pool.lastIndexOf('/') + 1)])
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
