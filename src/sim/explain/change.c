/* A set of edits to objects: made in a simulation, or written out for a program. */
#include "dialect/core/meta.h"
#include "dialect/kai/names.h"
#include "format/json_patch.h"
#include "sim/explain/inquiry.h"

static struct edit *edit_for(struct change *change, const struct kind *kind, const char *namespace,
                             const char *name)
{
    for (struct edit *edit = change->first; edit; edit = edit->next) {
        if (edit->kind == kind && str_equal(edit->name, name))
            return edit;
    }

    struct edit *edit = ARENA_NEW(change->arena, struct edit, 1);

    *edit = (struct edit){EDIT_CREATE, kind, arena_strdup(change->arena, namespace),
                          arena_strdup(change->arena, name)};
    *(change->last ? &change->last->next : &change->first) = edit;
    return change->last = edit;
}

struct doc *change_edit(struct change *change, const struct sim_object *object,
                        enum edit_action action)
{
    struct edit *edit = edit_for(change, object->kind, object->namespace, object->name);

    if (!edit->after) {
        edit->before = given_doc(object);
        edit->after = doc_copy(change->arena, edit->before);
    }
    edit->action = GREATER(edit->action, action);
    return edit->after;
}

struct doc *change_create(struct change *change, const struct kind *kind, const char *namespace,
                          const char *name)
{
    struct arena *arena = change->arena;
    struct doc *doc = doc_new(arena, DOC_OBJECT, NULL);

    doc_put_string(arena, doc, "apiVersion", kind->api_versions[0]);
    doc_put_string(arena, doc, "kind", kind->name);
    doc_put_string(arena, doc_put_object(arena, doc, "metadata"), "name", name);
    doc_put_string(arena, doc_get(doc, "metadata"), "namespace", namespace);
    return edit_for(change, kind, namespace, name)->after = doc;
}

void change_say(struct change *change, const char *format, ...)
{
    va_list values;

    text_add(&change->words, change->words.length ? ", and " : "");
    va_start(values, format);
    text_vprintf(&change->words, format, values);
    va_end(values);
}

void change_release(struct change *change)
{
    text_release(&change->words);
}

/* Without what the cluster and the scheduler have added to its earlier self. */
static struct doc *as_new(struct arena *arena, const struct doc *former)
{
    static const char *const fields[] = {"uid", "resourceVersion", "creationTimestamp"};
    static const char *const notes[] = {TIME_USED_ANNOTATION, TIMED_OUT_ANNOTATION};
    struct doc *doc = doc_copy(arena, former), *metadata = doc_get(doc, "metadata");
    struct doc *annotations = doc_open(arena, metadata, "annotations");
    const char *uid = doc_string(metadata, "uid");

    if (uid && str_ends(str_or(meta_annotation(doc, POD_GROUP_ANNOTATION), ""), uid))
        doc_remove(annotations, POD_GROUP_ANNOTATION);
    for (size_t i = 0; i < ARRAY_LEN(fields); i++)
        doc_remove(metadata, fields[i]);
    for (size_t i = 0; i < ARRAY_LEN(notes); i++)
        doc_remove(annotations, notes[i]);
    doc_remove(doc, "status");
    return doc;
}

static bool submit(struct sim *sim, const struct edit *edit, struct error *err)
{
    const struct sim_object *present = sim_find(sim, edit->kind, edit->namespace, edit->name);
    struct manifest *manifest = ARENA_NEW(&sim->arena, struct manifest, 1);

    *manifest = (struct manifest){edit->kind, .namespace = edit->namespace, .name = edit->name,
                                  .delete_ms = NEVER};
    if (present && edit->action == EDIT_RESUBMIT)
        return error_set(err, "%s '%s' has yet to go", edit->kind->name, edit->name);
    if (present && present->manifest)
        *manifest = *present->manifest;
    manifest->doc = edit->action == EDIT_RESUBMIT ? as_new(&sim->arena, edit->after) : edit->after;
    sim_submit(sim, manifest);

    const struct sim_object *stored = sim_find(sim, edit->kind, edit->namespace, edit->name);

    return !sim->review || kind_id(edit->kind) < KIND_POD ||
           review_validate(sim->review, edit->kind, edit->namespace, stored->doc, NULL, err);
}

/* Moves the clock on to the next millisecond, in which something is about to be done. */
static void tick(struct sim *sim)
{
    shards_set_time(sim->shards, sim->epoch_ms + ++sim->now_ms);
}

bool change_make(struct sim *sim, const struct change *change, struct error *err)
{
    /* They may borrow names from what is about to go. */
    for (struct edit *edit = change->first; edit; edit = edit->next)
        edit->after = doc_copy(&sim->arena, edit->after);
    tick(sim);
    for (const struct edit *edit = change->first; edit; edit = edit->next) {
        struct sim_object *present = sim_find(sim, edit->kind, edit->namespace, edit->name);

        if (present && edit->action == EDIT_RESUBMIT)
            sim_delete(sim, present);
    }
    sim_collect_garbage(sim);
    if (!sim_run_instant(sim, sim->now_ms, err))
        return false;
    tick(sim);
    for (const struct edit *edit = change->first; edit; edit = edit->next) {
        if (!submit(sim, edit, err))
            return false;
    }
    return sim_run_instant(sim, sim->now_ms, err);
}

struct doc *change_describe(struct arena *arena, const struct change *change)
{
    static const char *const actions[] = {"create", "patch", "resubmit"};
    struct doc *list = doc_new(arena, DOC_ARRAY, NULL);

    for (const struct edit *edit = change->first; edit; edit = edit->next) {
        struct doc *entry = doc_put_object(arena, list, NULL);

        doc_put_string(arena, entry, "action", actions[edit->action]);
        doc_put_string(arena, entry, "apiVersion",
                       str_or(doc_string(edit->after, "apiVersion"), edit->kind->api_versions[0]));
        doc_put_string(arena, entry, "kind", edit->kind->name);
        doc_put_string(arena, entry, "namespace", edit->namespace);
        doc_put_string(arena, entry, "name", edit->name);
        if (edit->before)
            json_patch_add_difference(arena, doc_put_array(arena, entry, "patch"), edit->before,
                                      edit->after);
        else
            doc_set(entry, "manifest", edit->after);
    }
    return doc_copy(arena, list);
}
