reconcile_dep = declare_dependency(
  dependencies: dialect_dep,
  link_with: static_library('reconcile',
    'audit.c', 'binding.c', 'budgets.c', 'chore.c', 'eviction.c', 'groups.c',
    'group_holds.c', 'group_reports.c', 'lineage.c', 'nodes.c',
    'owners.c', 'pods.c', 'pod_reports.c', 'queues.c', 'reconciler.c', 'company.c', 'shaping.c', 'settings.c',
    'review_hooks.c', 'review_mutate.c', 'review_scope.c', 'review_validate.c',
    'store.c', 'topologies.c', 'view.c',
    'kueue/admissions.c', 'kueue/claims.c', 'kueue/cluster_queues.c', 'kueue/finalizers.c',
    'kueue/domains.c',
    'kueue/gated_pods.c', 'kueue/life_cycle.c', 'kueue/local_queues.c', 'kueue/local_usage.c',
    'kueue/objects.c', 'kueue/pods.c', 'kueue/reports.c', 'kueue/situation.c', 'kueue/steps.c',
    'kueue/tickets.c', 'kueue/views.c',
    dependencies: dialect_dep))
