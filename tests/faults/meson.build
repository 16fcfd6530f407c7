executable('fail-writes', 'fail_writes.c', dependencies: sim_dep)
