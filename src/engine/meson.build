engine_needs = [base_dep, meson.get_compiler('c').find_library('m')]
engine_dep = declare_dependency(
  dependencies: engine_needs,
  link_with: static_library('engine',
    'attempt.c', 'crowd.c', 'depth.c', 'device.c', 'domains.c', 'fit.c', 'layout.c', 'party.c', 'pick.c',
    'bid.c', 'census.c', 'check.c', 'claim.c', 'consolidation.c', 'constraint.c',
    'engine.c', 'evict.c', 'forest.c', 'gang.c',
    'history.c', 'hold.c', 'line.c', 'node.c', 'node_index.c', 'order.c', 'placement.c', 'queue.c',
    'reason.c', 'reservation.c', 'restraint.c',
    'rights.c', 'scout.c', 'selector.c', 'shape.c', 'share.c', 'txn.c',
    'topology.c', 'usage.c', 'victims.c', 'workload.c',
    'mix.c', 'packing.c', 'worth.c',
    'admission.c', 'candidates.c', 'check_tickets.c', 'flavor.c', 'offer.c', 'preemption.c', 'quota.c',
    'domain_candidates.c', 'contest.c', 'flavor_topology.c', 'seats.c', 'ticket.c', 'ticket_line.c',
    'attachments.c', 'disks.c', 'storage.c',
    dependencies: engine_needs))
