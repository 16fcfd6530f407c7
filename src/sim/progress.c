/* The status that the simulated controllers write for work that is admitted whole, and for Jobs. */
#include "dialect/core/conditions.h"
#include "dialect/core/meta.h"
#include "dialect/kueue/inject.h"
#include "sim/world.h"

static bool is_done(const struct batch *batch)
{
    return batch->succeeded >= GREATER(batch->template.completions, batch->template.parallelism);
}

static bool is_partly_done_job(const struct sim_object *owner)
{
    return str_equal(owner->kind->name, "Job") && owner->batches.items[0]->succeeded &&
           !is_done(owner->batches.items[0]);
}

static void count_finished_jobs(struct arena *arena, struct doc *status,
                                const struct sim_object *job_set)
{
    struct doc *list = doc_put_array(arena, status, "replicatedJobsStatus");

    VEC_EACH(batch, &job_set->batches) {
        const char *name = doc_string(doc_first((*batch)->template.labels), "");
        struct doc *entry = doc_find(list, "name", name);

        entry = entry ? entry : doc_put_object(arena, list, NULL);
        doc_put_string(arena, entry, "name", name);
        doc_put_int(arena, entry, "succeeded", doc_int(entry, "succeeded", 0) + is_done(*batch));
    }
}

static void describe_ray_job(struct arena *arena, struct doc *status, bool ready, bool done)
{
    doc_put_string(arena, doc_put_object(arena, status, "rayClusterStatus"), "state",
                   ready ? "ready" : "");
    doc_put_string(arena, status, "jobDeploymentStatus", done ? "Complete" : NULL);
    doc_put_string(arena, status, "jobStatus", done ? "SUCCEEDED" : NULL);
}

void controller_report(struct sim *sim, struct sim_object *owner, bool given_up)
{
    bool admitted = meta_annotation(owner->doc, INJECTED_ANNOTATION);

    if (!owner->batches.count || (!admitted && !is_partly_done_job(owner)))
        return;

    SCOPED(arena) struct arena arena = {0};
    struct status_edit edit = status_edit_of(&arena, owner->doc, sim->epoch_ms + sim->now_ms, 3);
    const char *done_condition = kind_admission(owner->kind)->done_condition;
    bool done = true, ready = true;

    VEC_EACH(batch, &owner->batches) {
        done &= is_done(*batch);
        ready &= (*batch)->running >= (*batch)->template.parallelism;
    }
    if (admitted && done_condition && (done || given_up))
        condition_set(&edit, done ? done_condition : "Failed", true, "Simulated",
                      done ? "its pods succeeded" : "it gave up");
    if (str_equal(owner->kind->name, "Job") && owner->batches.items[0]->succeeded)
        doc_put_int(&arena, edit.status, "succeeded", owner->batches.items[0]->succeeded);
    if (str_equal(owner->kind->name, "JobSet"))
        count_finished_jobs(&arena, edit.status, owner);
    if (str_equal(owner->kind->name, "RayJob"))
        describe_ray_job(&arena, edit.status, ready, done);
    if (doc_hash(edit.status, NULL) != doc_hash(doc_get(owner->doc, "status"), NULL))
        sim_set_status(sim, owner, edit.status);
}
