sim_dep = declare_dependency(
  dependencies: reconcile_dep,
  link_with: static_library('sim',
    'admission.c', 'budgets.c', 'controllers.c', 'intents.c', 'kubelet.c', 'manifests.c', 'objects.c',
    'progress.c', 'result.c', 'result_json.c', 'result_table.c', 'sim.c',
    'claims.c', 'diff.c', 'resumption.c', 'shared_gpus.c', 'storage.c',
    dependencies: reconcile_dep))
