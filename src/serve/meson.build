serve_needs = [reconcile_dep, ledger_dep, dependency('libevent'), dependency('libevent_openssl'),
  dependency('openssl', version: '>=3.0'), dependency('threads')]
serve_dep = declare_dependency(
  dependencies: serve_needs,
  link_with: static_library('serve', 'admission.c', 'listen.c', 'metrics.c', 'request.c', 'server.c', 'shadow.c', 'webhook.c',
    'usage.c', 'usage_question.c',
    'address.c', 'connections.c', 'dashboard.c', 'guard.c', page_source,
    dependencies: serve_needs))
