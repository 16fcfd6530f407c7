cli_sources = files(
  'arguments.c',
  'commands.c',
  'findings.c',
  'help.c',
  'lint.c',
  'main.c',
  'options.c',
  'output.c',
  'reserve_gpu.c',
  'scheduler.c',
  'simulate.c',
)
cli_arguments = '-DALLOT_VERSION="@0@"'.format(meson.project_version())
cli_needs = [client_dep, serve_dep, sim_dep]
