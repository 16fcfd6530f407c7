# Each file with the commands that it defines, as NAME_command, in the order of the help.
commands = [
  ['submit.c', 'submit submit_jupyter'],
  ['list.c', 'list'],
  ['describe.c', 'describe'],
  ['explain.c', 'explain'],
  ['logs.c', 'logs'],
  ['suspend.c', 'suspend resume'],
  ['delete.c', 'delete'],
  ['hand_over.c', 'exec attach port_forward'],
  ['top.c', 'top'],
  ['config.c', 'config'],
  ['completion.c', 'completion'],
  ['manual.c', 'manual'],
  ['scheduler.c', 'scheduler'],
  ['simulate.c', 'simulate'],
  ['snapshot.c', 'snapshot'],
  ['lint.c', 'lint'],
  ['usage.c', 'usage'],
  ['reserve_gpu.c', 'reserve_gpu'],
]

cli_sources = files('arguments.c', 'commands.c', 'display.c', 'findings.c', 'help.c', 'main.c',
  'options.c', 'output.c', 'replay.c', 'session.c', 'spellings.c', 'submit_report.c',
  'usage_report.c', 'visitors.c')
each_command = ''
foreach entry : commands
  cli_sources += files(entry[0])
  foreach name : entry[1].split()
    each_command += ' X(@0@)'.format(name)
  endforeach
endforeach

cli_arguments = ['-DALLOT_VERSION="@0@"'.format(meson.project_version()),
  '-DEACH_COMMAND(X)=' + each_command]
cli_needs = [client_dep, serve_dep, sim_dep]
