# An account for a Spark driver and its sidecar. See docs/managers.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: spark}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: spark}
subjects: [{kind: ServiceAccount, name: spark}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: spark}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: spark}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, patch, delete, deletecollection]
  # Spark deletes all three kinds by label as it ends.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims]
    verbs: [create, get, list, delete, deletecollection]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, delete, deletecollection]
  # For rmproxy alone, and optional: to write Events, and to look up why a pod failed.
  - apiGroups: [""]
    resources: [events]
    verbs: [create, list]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
