cmocka_dep = dependency('cmocka')
world_dep = declare_dependency(
  dependencies: [reconcile_dep, cmocka_dep],
  link_with: static_library('world', 'world.c', 'jobs.c', dependencies: [reconcile_dep, cmocka_dep]))

foreach name : ['admissions', 'amounts', 'binding', 'containers', 'cost', 'documents', 'evictions',
    'guarantees', 'handover', 'histories', 'packing', 'requests',
    'domains', 'shadow', 'shares', 'sharing', 'time_limits', 'times']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: world_dep), timeout: 300)
endforeach

test('review', executable('test_review', 'test_review.c', dependencies: [reconcile_dep, cmocka_dep]))
test('ledger', executable('test_ledger', 'test_ledger.c', dependencies: [world_dep, ledger_dep]))
test('guard', executable('test_guard', 'test_guard.c', dependencies: [serve_dep, cmocka_dep]))
test('election', executable('test_election', 'test_election.c', dependencies: [control_dep, cmocka_dep]))
test('keyring', executable('test_keyring', 'test_keyring.c', dependencies: [control_dep, cmocka_dep]))

foreach name : ['contest', 'fits', 'placements']
  test(name, executable('test_' + name, 'test_' + name + '.c', 'yard.c', dependencies: [engine_dep, cmocka_dep]),
    timeout: 300)
endforeach

foreach name : ['csv', 'log_filter', 'pause', 'redact', 'submission']
  test(name, executable('test_' + name, 'test_' + name + '.c', dependencies: [dialect_dep, cmocka_dep]))
endforeach
