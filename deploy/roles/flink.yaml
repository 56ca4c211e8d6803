# An account for a Flink JobManager and its sidecar. See docs/managers.md.
apiVersion: v1
kind: ServiceAccount
metadata: {name: flink}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: flink}
subjects: [{kind: ServiceAccount, name: flink}]
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: flink}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: flink}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, watch, delete]
  # Flink owns its workers through its Deployment, and deletes that when an application ends.
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [get, delete]
  # For high availability.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, get, list, watch, update, patch, delete, deletecollection]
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
