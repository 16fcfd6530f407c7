control_needs = [reconcile_dep, kube_dep, ledger_dep, dependency('libevent'),
  dependency('openssl', version: '>=3.0'), meson.get_compiler('c').find_library('dl', required: false)]
control_dep = declare_dependency(
  dependencies: control_needs,
  link_with: static_library('control', 'bookkeeper.c', 'crew.c', 'election.c', 'feed.c', 'log.c', 'scheduler.c', 'send.c',
    'deployer.c', 'keyring.c', 'leftovers.c', 'mirror.c', 'nvml.c', 'probe.c', 'registrar.c', 'vouching.c',
    dependencies: control_needs))
