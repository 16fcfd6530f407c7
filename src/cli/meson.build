cli_sources = files('findings.c', 'lint.c', 'main.c', 'options.c', 'reserve_gpu.c',
  'scheduler.c', 'simulate.c')
cli_arguments = '-DALLOT_VERSION="@0@"'.format(meson.project_version())
cli_needs = [control_dep, serve_dep, sim_dep]
