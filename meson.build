project('allot', 'c', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c17', 'cpp_std=c++17', 'warning_level=2', 'optimization=2', 'debug=true'])

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wvla', '-Wformat=2', '-Wstrict-prototypes',
  '-Wmissing-prototypes', '-Wno-missing-field-initializers', language: 'c')
add_project_arguments('-fstack-protector-strong', '-fno-sanitize-recover=all', language: ['c', 'cpp'])

src = include_directories('src')

# Each layer is a library that declares <layer>_dep, and links only the layers below it.
subdir('src/base')
subdir('src/format')
subdir('src/engine')
subdir('src/dialect')
subdir('src/reconcile')
subdir('src/kube')
subdir('src/ledger')
subdir('src/control')
subdir('src/client')
subdir('web')
subdir('src/serve')
subdir('src/sim')
subdir('src/cli')

allot = executable('allot', cli_sources, c_args: cli_arguments, dependencies: cli_needs,
  install: true)

# The other names that the program answers to. `runai` is not installed, since it may be Run:ai's own.
foreach name : ['runai', 'kubectl-allot', 'kubectl_complete-allot']
  custom_target(name + '-link', output: name, depends: allot, build_by_default: true,
    command: ['ln', '-sf', 'allot', '@OUTPUT@'])
  if name != 'runai'
    install_symlink(name, pointing_to: 'allot', install_dir: get_option('bindir'))
  endif
endforeach
custom_target('man-page', output: 'allot.1', command: [allot, 'man'], capture: true,
  install: true, install_dir: get_option('mandir') / 'man1')

if get_option('tests')
  subdir('tests/unit')
  subdir('tests/kube')
  subdir('tests/nvml')
  subdir('tests/fuzz')
endif
