client_dep = declare_dependency(
  dependencies: control_dep,
  link_with: static_library('client',
    'client.c',
    'creation.c',
    'defaults.c',
    'job_records.c',
    'job_status.c',
    'jobs.c',
    'node_records.c',
    'place.c',
    'queue_records.c',
    'records.c',
    dependencies: control_dep))
