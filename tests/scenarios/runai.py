"""Short ways to write Run:ai's objects."""

from manifests import job, thing


def project(name, deserved=0, most=None, department=None, spec=None, **metadata):
    base = {"deservedGpus": deserved, "maxAllowedGpus": most, "department": department}
    return thing("run.ai/v1", "Project", name, base | (spec or {}), **metadata)


def department(name, deserved=0, most=None, spec=None, **metadata):
    base = {"deservedGpus": deserved, "maxAllowedGpus": most}
    return thing("run.ai/v1", "Department", name, base | (spec or {}), **metadata)


def namespace(name, **metadata):
    return thing("v1", "Namespace", name, **metadata)


def work(name, of, pods=1, gpus=1, **more):
    """A Job that names no queue, in the namespace of that Project."""
    return job(name, None, pods, gpus, namespace=f"runai-{of}", **more)
