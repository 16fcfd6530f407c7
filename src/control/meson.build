control_needs = [reconcile_dep, kube_dep, dependency('libevent')]
control_dep = declare_dependency(
  dependencies: control_needs,
  link_with: static_library('control', 'feed.c', 'log.c', 'scheduler.c', 'send.c',
    dependencies: control_needs))
