kube_needs = [format_dep, dependency('libcurl', version: '>=7.80'), dependency('libnghttp2'),
  dependency('openssl'), dependency('threads')]
kube_dep = declare_dependency(
  dependencies: kube_needs,
  link_with: static_library('kube',
    'base64.c', 'channel.c', 'credentials.c', 'exec_plugin.c', 'follower.c', 'http.c', 'kube.c',
    'kubeconfig.c', 'lease.c', 'mailbox.c', 'outbox.c', 'reactor.c', 'stream.c', 'transfer.c',
    'write_queue.c',
    dependencies: kube_needs))
