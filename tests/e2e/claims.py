"""ResourceClaims, and the pods that take them."""

from tests.e2e.lab import Object, container, pod

DRI = {
    "name": "dri",
    "groups": [{"count": 2, "paths": [{"path": "/dev/dri/renderD*"}]}],
    "probes": ["vaapi"],
    "expose": ["VAProfileH264High", "VAProfileHEVCMain"],
}


def claiming(name: str, *requests: Object, **spec: object) -> list[Object]:
    """A claim with these requests, called r0, r1..., and a pod that takes all of it."""
    asked = [{"name": f"r{number}", "exactly": request} for number, request in enumerate(requests)]
    template = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "metadata": {"name": name}}
    template["spec"] = {"spec": {"devices": {"requests": asked}}}
    app = container(resources={"claims": [{"name": "it"}]})
    claims = [{"name": "it", "resourceClaimTemplateName": name}]
    return [template, pod(name, containers=[app], resourceClaims=claims, **spec)]


def selecting(class_name: str, expression: str) -> Object:
    return {"deviceClassName": class_name, "selectors": [{"cel": {"expression": expression}}]}
