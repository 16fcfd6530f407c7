reconcile_dep = declare_dependency(
  dependencies: dialect_dep,
  link_with: static_library('reconcile',
    'audit.c', 'binding.c', 'budgets.c', 'chore.c', 'eviction.c', 'groups.c',
    'group_holds.c', 'group_reports.c', 'lineage.c', 'nodes.c',
    'owners.c', 'pods.c', 'pod_reports.c', 'queues.c', 'reconciler.c', 'repulsion.c', 'settings.c',
    'store.c', 'view.c',
    dependencies: dialect_dep))
