sim_dep = declare_dependency(
  dependencies: reconcile_dep,
  link_with: static_library('sim',
    'admission.c', 'budgets.c', 'controllers.c', 'intents.c', 'kubelet.c', 'manifests.c', 'objects.c',
    'progress.c', 'result.c', 'result_json.c', 'result_table.c', 'sim.c',
    'claims.c', 'diff.c', 'resumption.c', 'shared_gpus.c', 'storage.c', 'tap.c',
    'explain/answer_queue.c', 'explain/answer_work.c', 'explain/change.c', 'explain/evictions.c',
    'explain/explain.c', 'explain/inquiry.c', 'explain/remedies_admission.c',
    'explain/remedies_nodes.c', 'explain/remedies_queues.c',
    'explain/remedies_work.c', 'explain/suggest.c', 'explain/trial.c', 'explain/words.c',
    'replay/play.c', 'replay/run.c', 'replay/stage.c', 'replay/tally.c', 'replay/results.c',
    'replay/trace.c', 'replay/trace_formats.c', 'replay/report.c', 'replay/report_json.c',
    'replay/report_html.c', 'replay/plots.c',
    dependencies: reconcile_dep))
