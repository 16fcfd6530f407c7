/* A trial is a child process. That copies the simulation for the price of its page tables, where
 * building it anew would take seconds on a large cluster, and leaves the present untouched. */
#include "format/documents.h"
#include "format/json.h"
#include "sim/explain/inquiry.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MOST_INSTANTS = 3000
};

/* Roots are looked up by name each time, since they may be deleted and made anew. */
struct watch {
    struct inquiry inquiry;
    const char **keys;
    size_t key_count;
    int64_t running_before;
};

static struct watch watch_of(const struct inquiry *inquiry, const struct change *change)
{
    struct arena *arena = inquiry->scene->arena;
    struct watch watch = {*inquiry, ARENA_NEW(arena, const char *, inquiry->root_count),
                          inquiry->root_count, inquiry->tally.pods[SIM_RUNNING]};

    for (size_t i = 0; i < inquiry->root_count; i++)
        watch.keys[i] = arena_strdup(arena, inquiry->roots[i]->key);
    for (const struct edit *edit = change->first; edit; edit = edit->next) {
        if (edit->action == EDIT_RESUBMIT && kind_id(edit->kind) != KIND_POD)
            watch.inquiry.pod = NULL;
    }
    return watch;
}

static bool has_started(struct watch *watch)
{
    struct inquiry *inquiry = &watch->inquiry;
    struct sim *sim = inquiry->scene->sim;
    const struct tally *tally = &inquiry->tally;

    inquiry->tally = (struct tally){0};
    inquiry->root_count = 0;
    for (size_t i = 0; i < watch->key_count; i++) {
        const struct sim_object *root = map_get(&sim->objects, watch->keys[i]);

        if (root) {
            inquiry->roots[inquiry->root_count++] = root;
            tally_work(sim, &inquiry->tally, root);
        }
    }
    if (!inquiry->root_count)
        return false;
    if (inquiry->pod) {
        const struct sim_object *pod =
            sim_find(sim, kind_at(KIND_POD), inquiry->roots[0]->namespace, inquiry->pod);

        return pod && pod->phase == SIM_RUNNING;
    }
    if (kind_id(inquiry->roots[0]->kind) == KIND_WORKLOAD)
        return tally->contender.admitted;
    watch->running_before = LESSER(watch->running_before, tally->pods[SIM_RUNNING]);
    return tally->pods[SIM_RUNNING] > watch->running_before;
}

static bool is_own(const struct inquiry *inquiry, const struct sim_event *event)
{
    return event->pod && inquiry_covers(inquiry, sim_find(inquiry->scene->sim, kind_at(KIND_POD),
                                                          event->namespace, event->pod));
}

/* Counts the event's pod toward its work's entry. */
static struct doc *count_for_work(struct arena *arena, struct map *entries, struct doc *list,
                                  const struct sim_event *event)
{
    const char *name = str_or(event->workload, event->pod);
    const char *key = arena_printf(arena, "%s/%s", event->namespace, name);
    struct doc *entry = map_get(entries, key);

    if (!entry) {
        entry = doc_put_object(arena, list, NULL);
        doc_put_string(arena, entry, "namespace", arena_strdup(arena, event->namespace));
        doc_put_string(arena, entry, "name", arena_strdup(arena, name));
        map_put(entries, key, entry);
    }
    doc_put_int(arena, entry, "pods", doc_int(entry, "pods", 0) + 1);
    return entry;
}

void trial_put_effects(const struct inquiry *inquiry, size_t first_event, struct doc *record)
{
    const struct sim *sim = inquiry->scene->sim;
    struct arena *arena = inquiry->scene->arena;
    struct doc *placement = doc_put_array(arena, record, "placement");
    struct doc *evicts = doc_put_array(arena, record, "evicts");
    SCOPED(map) struct map victims = {0};

    for (size_t i = first_event; i < sim->events.count; i++) {
        const struct sim_event *event = &sim->events.items[i];

        if (str_equal(event->type, "bind") && is_own(inquiry, event)) {
            struct doc *entry = doc_put_object(arena, placement, NULL);

            doc_put_string(arena, entry, "pod", arena_strdup(arena, event->pod));
            doc_put_string(arena, entry, "node", arena_strdup(arena, event->node));
        } else if (str_equal(event->type, "evict") && !str_empty(event->by)) {
            struct doc *entry = count_for_work(arena, &victims, evicts, event);

            doc_put_string(arena, entry, "reason", arena_strdup(arena, event->reason));
            doc_put_string(arena, entry, "for", arena_strdup(arena, event->by));
        }
    }
}

static void put_earlier_starts(const struct inquiry *inquiry, size_t first_event,
                               struct doc *record)
{
    const struct sim *sim = inquiry->scene->sim;
    struct arena *arena = inquiry->scene->arena;
    struct doc *list = doc_put_array(arena, record, "startsFirst");
    SCOPED(map) struct map entries = {0};

    for (size_t i = first_event; i < sim->events.count; i++) {
        const struct sim_event *event = &sim->events.items[i];

        if (str_equal(event->type, "bind") && event->time_ms < sim->now_ms &&
            !is_own(inquiry, event))
            count_for_work(arena, &entries, list, event);
    }
}

static struct doc *play(const struct inquiry *inquiry, const struct change *change, int64_t span_ms)
{
    struct sim *sim = inquiry->scene->sim;
    struct arena *arena = inquiry->scene->arena;
    struct doc *result = doc_new(arena, DOC_OBJECT, NULL);
    struct watch watch = watch_of(inquiry, change);
    int64_t began_ms = sim->now_ms;
    size_t first_event = inquiry->scene->first_event;
    struct error refusal;

    if (change->first && !change_make(sim, change, &refusal))
        return result;
    for (int instants = 0; !has_started(&watch); instants++) {
        int64_t next_ms = sim_next_instant_ms(sim);

        if (next_ms - began_ms > span_ms || instants == MOST_INSTANTS ||
            !sim_run_instant(sim, next_ms, &refusal))
            return result;
    }
    put_seconds(arena, result, "startsInSeconds", sim->now_ms - began_ms);
    doc_put_int(arena, result, "podsLeftWaiting", watch.inquiry.tally.pods[SIM_PENDING]);
    trial_put_effects(&watch.inquiry, first_event, result);
    put_earlier_starts(&watch.inquiry, first_event, result);
    return result;
}

static _Noreturn void report_and_exit(int descriptor, const struct doc *result)
{
    struct text out = {0};

    json_write(&out, result);
    for (size_t sent = 0; sent < out.length;) {
        ssize_t count = write(descriptor, out.bytes + sent, out.length - sent);

        if (count < 0 && errno != EINTR)
            _exit(EXIT_FAILURE);
        sent += (size_t)GREATER(count, 0);
    }
    _exit(EXIT_SUCCESS);
}

static void read_all(int descriptor, struct text *out)
{
    char buffer[4096];

    for (ssize_t count; (count = read(descriptor, buffer, sizeof(buffer)));) {
        if (count < 0 && errno != EINTR)
            return;
        text_add_bytes(out, buffer, (size_t)GREATER(count, 0));
    }
}

struct doc *trial_run(const struct inquiry *inquiry, const struct change *change, int64_t span_ms,
                      struct error *err)
{
    SCOPED(text) struct text report = {0};
    int ends[2];

    if (pipe(ends) != 0) {
        error_write(err, false, "cannot run a trial: %s", strerror(errno));
        return NULL;
    }

    pid_t child = fork();

    if (child == 0)
        report_and_exit(ends[1], play(inquiry, change, span_ms));
    if (child < 0)
        error_write(err, false, "cannot run a trial: %s", strerror(errno));
    close(ends[1]);
    read_all(ends[0], &report);
    close(ends[0]);
    if (child < 0)
        return NULL;
    waitpid(child, NULL, 0);
    if (!report.length) {
        error_write(err, false, "a trial ended without a result: %s",
                    str_or(text_string(&change->words), "no change"));
        return NULL;
    }
    return doc_first(
        documents_parse(inquiry->scene->arena, "a trial", report.bytes, report.length, err));
}
