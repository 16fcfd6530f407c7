/* rows.h - the workload kinds, and what their readers share. */
#pragma once

#include "base/text.h"
#include "dialect/kinds/table.h"

extern const struct workload_kind job_kind, cron_job_kind, deployment_kind, replica_set_kind,
    stateful_set_kind;
extern const struct workload_kind pytorch_kind, tensorflow_kind, xgboost_kind, jax_kind,
    paddle_kind, mpi_kind;
extern const struct workload_kind ray_cluster_kind, ray_job_kind, ray_service_kind;
extern const struct workload_kind jobset_kind, train_job_kind, leader_worker_set_kind;
extern const struct workload_kind notebook_kind, knative_kind, knative_revision_kind;
extern const struct workload_kind clique_set_kind, pod_gang_kind;
extern const struct workload_kind aml_job_kind, runai_job_kind, spot_request_kind, wrapper_kind,
    plain_kind;

#define POD_GANG_VERSION "scheduler.grove.io/v1alpha1"

#define BATCH_MIN_MEMBER "kai.scheduler/batch-min-member"

/* A replica count, kept within what Kubernetes can store so that products of two cannot wrap. */
int64_t row_count(const struct doc *doc, const char *path, int64_t fallback);
/* Reads the gang size annotation of an object or template; leaves *minimum alone if it has none. */
bool row_min_member(const struct doc *object, int64_t *minimum, struct error *err);
/* How many pods a Job's spec runs at once. */
int64_t row_job_parallelism(const struct doc *spec);
const char *row_lower(struct arena *arena, const char *name);

/* The name is made lower case. */
struct job_set *row_add_set(struct arena *arena, struct job_sets *sets, const char *name,
                            const struct doc *template, int64_t count);
/* Finished, if the object has either condition. */
struct job_progress row_read_end(const struct doc *object, const char *succeeded,
                                 const char *failed);
bool row_has_condition(const struct doc *object, const char *type);

void row_job_templates(const struct doc *spec, struct pod_templates *templates);
/* Valid until the next is added. */
struct pod_template *row_add_template(struct pod_templates *templates, const char *suffix,
                                      const struct doc *template, int64_t parallelism);
