cli_sources = files(
  'arguments.c',
  'commands.c',
  'delete.c',
  'findings.c',
  'hand_over.c',
  'help.c',
  'lint.c',
  'logs.c',
  'main.c',
  'options.c',
  'output.c',
  'reserve_gpu.c',
  'scheduler.c',
  'session.c',
  'simulate.c',
  'submit.c',
  'submit_report.c',
  'suspend.c',
)
cli_arguments = '-DALLOT_VERSION="@0@"'.format(meson.project_version())
cli_needs = [client_dep, serve_dep, sim_dep]
