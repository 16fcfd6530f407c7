project('allot', 'c', 'cpp',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=0.61',
  default_options: ['c_std=c17', 'cpp_std=c++17', 'warning_level=2', 'optimization=2', 'debug=true',
    'b_pie=true'])

add_project_arguments('-D_GNU_SOURCE', '-Wshadow', '-Wvla', '-Wformat=2', '-Wstrict-prototypes',
  '-Wmissing-prototypes', '-Wno-missing-field-initializers', language: 'c')
add_project_arguments('-fno-sanitize-recover=all', language: ['c', 'cpp'])

hardening = ['-fstack-protector-strong'] + meson.get_compiler('c').get_supported_arguments(
  '-fstack-clash-protection', '-fcf-protection', '-mbranch-protection=standard')
# Fortified calls need the optimizer, and go past a sanitizer's own, stricter checks.
if get_option('optimization') != '0' and get_option('b_sanitize') == 'none'
  hardening += ['-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2']
endif
add_project_arguments(hardening, language: ['c', 'cpp'])
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: ['c', 'cpp'])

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

executable('kind-rights', 'scripts/lib/kind_rights.c', dependencies: dialect_dep)

# An image is built without that folder.
if import('fs').is_dir('bench')
  executable('bench-engine', 'bench/engine.c', dependencies: engine_dep)
endif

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
data = get_option('datadir')
custom_target('bash-completion', output: 'allot.bash', command: [allot, 'completion', 'bash'],
  capture: true, install: true, install_dir: data / 'bash-completion/completions')
custom_target('zsh-completion', output: '_allot', command: [allot, 'completion', 'zsh'],
  capture: true, install: true, install_dir: data / 'zsh/site-functions')
install_subdir('deploy', install_dir: data / 'allot')
install_subdir('examples', install_dir: data / 'allot')
install_subdir('docs', install_dir: data / 'doc/allot')
install_data('README.md', install_dir: data / 'doc/allot')

if get_option('tests')
  subdir('tests/unit')
  subdir('tests/kube')
  subdir('tests/nvml')
  subdir('tests/faults')
  subdir('tests/fuzz')
endif
