client_dep = declare_dependency(
  dependencies: control_dep,
  link_with: static_library('client',
    'client.c',
    'creation.c',
    'defaults.c',
    'job_status.c',
    'jobs.c',
    'place.c',
    dependencies: control_dep))
