# Only clang tells libFuzzer what an input covers, and scripts/fuzz builds with it. Any other build
# links libFuzzer to its own objects, which is enough to replay the seeds and to mutate them blindly.
cc = meson.get_compiler('c')
if cc.get_id() == 'clang'
  engine = declare_dependency(link_args: '-fsanitize=fuzzer')
else
  archive = run_command('../../scripts/lib/find-libfuzzer', check: false).stdout().strip()
  if archive == ''
    subdir_done()
  endif
  engine = declare_dependency(link_args: [archive, '-lstdc++'], dependencies: dependency('threads'))
endif

command_line = []
foreach source : cli_sources
  if import('fs').name(source) != 'main.c'
    command_line += allot.extract_objects(source)
  endif
endforeach

mutator = static_library('mutator', 'mutator.c', dependencies: format_dep)
harness = static_library('harness', 'cluster.c', 'harness.c', dependencies: reconcile_dep)
targets = {
  'client': {'link_args': '-Wl,--wrap=file_read,--wrap=transfer_init,--wrap=transfer_start,--wrap=transfer_release'},
  'documents': {},
  'objects': {'link_whole': mutator},
  'server': {},
  'webhook': {'link_whole': mutator},
  'words': {'objects': command_line},
}
foreach name, extra : targets
  executable('fuzz_' + name, name + '.c', link_with: harness, dependencies: [cli_needs, engine],
    kwargs: extra)
endforeach
