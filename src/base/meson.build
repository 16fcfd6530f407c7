base_dep = declare_dependency(
  include_directories: src,
  link_with: static_library('base',
    'amount.c', 'arena.c', 'bitset.c', 'cron.c', 'duration.c', 'error.c', 'heap.c', 'intern.c', 'map.c',
    'mem.c', 'pairs.c', 'sha1.c', 'suggestion.c', 'text.c', 'unicode.c', 'timestamp.c',
    include_directories: src))
