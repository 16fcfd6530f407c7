format_needs = [base_dep, dependency('yaml-0.1'),
  meson.get_compiler('cpp').find_library('simdjson', has_headers: 'simdjson.h')]
format_dep = declare_dependency(
  dependencies: format_needs,
  link_with: static_library('format',
    'doc.c', 'documents.c', 'json_patch.c', 'json_read.cpp', 'json_write.c', 'table.c', 'yaml_read.c',
    'csv.c', 'log_filter.c', 'yaml_scalar.c', 'yaml_write.c',
    dependencies: format_needs))
