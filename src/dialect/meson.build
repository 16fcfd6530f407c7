dialect_dep = declare_dependency(
  dependencies: [engine_dep, format_dep],
  link_with: static_library('dialect',
    'remarks.c', 'units.c',
    'core/affinity.c', 'core/meta.c', 'core/node.c', 'core/pod.c', 'core/request.c', 'core/writes.c',
    'kai/explain.c', 'kai/grouping.c', 'kai/pod_group.c', 'kai/pod_group_writes.c', 'kai/queue.c',
    'kai/queue_status.c', 'kai/records.c', 'kai/settings.c',
    'core/conditions.c', 'core/defaults.c',
    'kueue/config.c', 'kueue/demands.c', 'kueue/explain.c', 'kueue/inject.c', 'kueue/job.c',
    'kueue/queue_status.c', 'kueue/queues.c', 'kueue/resource_groups.c', 'kueue/workload.c',
    'kueue/workload_status.c',
    'kinds/builtin.c', 'kinds/jobset.c', 'kinds/kubeflow.c', 'kinds/leader_worker_set.c',
    'kinds/ray.c', 'kinds/rows.c', 'kinds/table.c',
    dependencies: [engine_dep, format_dep]))
