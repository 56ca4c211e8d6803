# An account for a program that creates Jobs, and its sidecar. See docs/parking.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: jobs}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: jobs}
subjects: [{kind: ServiceAccount, name: jobs}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: jobs}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: jobs}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, get, list, watch, delete]
  # For rmproxy: to follow the Jobs' pods, to resume parked Jobs, to write Events, and to look up why a pod failed.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
