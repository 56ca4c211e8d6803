# An account for a program that creates pods, and its sidecar. See docs/managers.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: client}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: client}
subjects: [{kind: ServiceAccount, name: client}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: client}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: client}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, list, watch]
  # For rmproxy alone, and optional: to park pods, to write Events, and to look up why a pod failed.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
