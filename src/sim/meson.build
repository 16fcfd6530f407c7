sim_dep = declare_dependency(
  dependencies: reconcile_dep,
  link_with: static_library('sim',
    'budgets.c', 'controllers.c', 'kubelet.c', 'manifests.c', 'objects.c', 'result.c', 'result_json.c',
    'result_table.c', 'sim.c',
    dependencies: reconcile_dep))
