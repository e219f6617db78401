# The spec of the policy that agent/cluster/policy.py explains. The agent and the chart fill in each word between two @:
# the resources that have probes, all resources, and each index of the first list. That is safe only in a block of text.

# A pod's limits cannot change later, so a policy on UPDATE would lock the pods that are older than it.
# The API server's defaults are written out, or Argo CD reports the policy as OutOfSync.
matchConstraints:
  matchPolicy: Equivalent
  namespaceSelector: {}
  objectSelector: {}
  resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: "*"}
# Match conditions cannot read variables.
matchConditions:
  - name: asks-for-a-shared-device
    expression: |-
      (object.spec.?initContainers.orValue([]) + object.spec.containers).exists(c,
        c.?resources.?limits.orValue({}).exists(n, @families@.exists(f, n == f.name || n.startsWith(f.prefix))))
# Without the line a pod may be refused on the node, but the ledger still never books a slot twice.
failurePolicy: Ignore
# A webhook may add containers after this policy has run.
reinvocationPolicy: IfNeeded
variables:
  - name: families
    expression: |-
      @families@
  - name: resources
    expression: |-
      @resources@
  - name: inits
    expression: |-
      object.spec.?initContainers.orValue([])
  - name: specs
    expression: |-
      variables.inits + object.spec.containers
  - name: order
    expression: |-
      variables.specs.map(c, string(c.name))
  # In starting order. Sidecars and app containers stay; other init containers end before the next one starts.
  - name: containers
    expression: |-
      variables.specs.map(c, {
        'at': dyn(variables.order.indexOf(c.name)),
        'stays': dyn(variables.order.indexOf(c.name) >= size(variables.inits) || c.?restartPolicy.orValue('') == 'Always'),
        'limits': dyn(c.?resources.?limits.orValue({}))})
  # For the start of each container, the limits of all that run then.
  - name: moments
    expression: |-
      variables.containers.map(c, variables.containers.filter(d, d.at == c.at || d.stays && d.at < c.at).map(d, d.limits))
  # For each family and container, the family's names that the container asks for.
  - name: members
    expression: |-
      variables.families.map(f, variables.containers.map(c, c.limits.filter(n,
        n == f.name || n.startsWith(f.prefix) && !n.endsWith('.slots') && !variables.resources.exists(r,
          n == r.name || n == r.slots || size(r.name) > size(f.name) && n.startsWith(r.prefix)))))
  - name: counts
    expression: |-
      variables.families.map(f, variables.members[variables.families.indexOf(f)]).map(members, {
        'own': variables.containers.map(c, members[c.at].map(n, quantity(c.limits[n]).asInteger()).sum()),
        'held': variables.containers.map(c, members[c.at]
          .filter(n, !variables.containers.exists(d, d.at < c.at && n in d.limits))
          .map(n, variables.moments.map(m, m.map(l, n in l ? quantity(l[n]).asInteger() : 0).sum()).max()).sum())})
  # No edits where the pod asks for enough already. Else each container gets its own count, and the first app
  # container also gets what init containers hold beyond that.
  - name: edits
    expression: |-
      variables.families.map(f, [variables.counts[variables.families.indexOf(f)]].map(count,
        variables.moments.exists(m,
          m.map(l, f.slots in l ? quantity(l[f.slots]).asInteger() : 0).sum() >= count.held.sum()) ? [] :
        variables.containers.map(c, {
          'listed': dyn(f.slots in c.limits),
          'path': dyn(c.at < size(variables.inits) ? '/spec/initContainers/' + string(c.at) :
            '/spec/containers/' + string(c.at - size(variables.inits))),
          'name': dyn(f.slots),
          'amount': dyn(count.own[c.at] + (c.at != size(variables.inits) ? 0 :
            count.held.sum() - variables.containers.map(d, d.stays ? count.own[d.at] : 0).sum()))
        }).filter(e, e.amount > 0 || e.listed))[0])
# There is one mutation for each family. Only the first app container can get a line without having asked for anything.
mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: |-
        ['limits', 'requests'].filter(field, !(field in object.spec.containers[0].resources) &&
          variables.edits[@index@].exists(e, e.path == '/spec/containers/0')).map(field,
          JSONPatch{op: 'add', path: '/spec/containers/0/resources/' + field, value: {}}) +
        variables.edits[@index@].map(e,
          JSONPatch{op: 'add', path: e.path + '/resources/limits/' + jsonpatch.escapeKey(e.name), value: string(e.amount)}) +
        variables.edits[@index@].map(e,
          JSONPatch{op: 'add', path: e.path + '/resources/requests/' + jsonpatch.escapeKey(e.name), value: string(e.amount)})
