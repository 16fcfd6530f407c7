serve_needs = [base_dep, dependency('libevent')]
serve_dep = declare_dependency(
  dependencies: serve_needs,
  link_with: static_library('serve', 'health.c', dependencies: serve_needs))
