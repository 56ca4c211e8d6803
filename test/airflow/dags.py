"""The DAGs of the tests. All the tasks of one are ready at once, and differ only in name and image."""

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from kubernetes.client import models as k8s


def tasks(good: int = 0, broken: int = 0) -> dict[str, str]:
    """Return the image of each task."""
    return {
        f"{kind}{i}": f"registry.invalid/{kind}:1"
        for kind, count in (("broken", broken), ("good", good))
        for i in range(count)
    }


IMAGES = {
    "healthy": tasks(good=8),
    "registry_down": tasks(good=6),
    "image_late": tasks(good=6),
    "one_broken": tasks(good=8, broken=1),
    "all_broken": tasks(broken=16),
    "also_broken": tasks(broken=16),
}

for dag_id, images in IMAGES.items():
    with DAG(dag_id, schedule=None, is_paused_upon_creation=False):
        for task_id, image in images.items():
            pod = k8s.V1Pod(spec=k8s.V1PodSpec(containers=[k8s.V1Container(name="base", image=image)]))
            BashOperator(task_id=task_id, bash_command="sleep 20", executor_config={"pod_override": pod})
