ledger_needs = [base_dep, dependency('sqlite3', version: '>=3.35'), dependency('threads')]
ledger_dep = declare_dependency(
  dependencies: ledger_needs,
  link_with: static_library('ledger', 'book.c', 'entries.c', 'jobs.c', 'ledger.c', 'queries.c',
    'stretches.c', 'totals.c',
    dependencies: ledger_needs))
