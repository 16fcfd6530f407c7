#include "reconcile/shards/handover.h"

#include "format/documents.h"
#include "reconcile/shards/state.h"

enum {
    NOTE_FORMAT = 1
};

/* Of what moves things between pools a note gives the highest version that its shard has seen; of
 * what a decision writes, the highest that it has taken in. */
static const enum kind_id causes[] = {KIND_SETTINGS, KIND_NODE, KIND_POD_GROUP, KIND_CLUSTER_QUEUE};
static const enum kind_id effects[] = {KIND_WORKLOAD, KIND_POD};

bool handover_note_of(struct shards *shards, const struct shard *shard, struct handover_note *note)
{
    struct reconciler *reconciler = shard->reconciler;

    /* One that has not started has written nothing. */
    if (shard->started) {
        reconciler_catch_up(reconciler);
        if (!pool_has_let_go(reconciler))
            return false;
    }
    *note = (struct handover_note){0};
    for (size_t i = 0; i < ARRAY_LEN(causes); i++)
        note->versions[causes[i]] = shards->seen[causes[i]];
    for (size_t i = 0; i < ARRAY_LEN(effects); i++)
        note->versions[effects[i]] =
            GREATER(shards->put[effects[i]], reconciler->shelves[effects[i]].adopted_version);
    return true;
}

void handover_note_write(struct text *out, const struct handover_note *note)
{
    text_printf(out, "{\"version\":%d", NOTE_FORMAT);
    for (size_t id = 0; id < KIND_FIRST_OWNER; id++) {
        if (note->versions[id])
            text_printf(out, ",\"%s\":%lld", kind_at(id)->plural, (long long)note->versions[id]);
    }
    text_add_char(out, '}');
}

struct handover_note handover_note_read(const char *text)
{
    SCOPED(arena) struct arena arena = {0};
    struct handover_note note = {0};
    struct error ignored;
    const struct doc *doc =
        text ? doc_first(documents_parse(&arena, "note", text, strlen(text), &ignored)) : NULL;

    for (size_t id = 0; id < KIND_FIRST_OWNER && doc_int(doc, "version", 0) == NOTE_FORMAT; id++)
        note.versions[id] = doc_int(doc, kind_at(id)->plural, 0);
    return note;
}

static bool satisfies(const struct shards *shards, const struct shard *gainer,
                      const struct handover_note *note)
{
    for (size_t i = 0; i < ARRAY_LEN(causes); i++) {
        if (note->versions[causes[i]] < gainer->needed[causes[i]])
            return false;
    }
    for (size_t i = 0; i < ARRAY_LEN(effects); i++) {
        if (note->versions[effects[i]] > shards->seen[effects[i]])
            return false;
    }
    return true;
}

static bool all_have_let_go(struct shards *shards, const struct shard *gainer,
                            const struct handover_note *notes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!satisfies(shards, gainer, &notes[i]))
            return false;
    }
    SHARD_EACH(peer, shards) {
        struct handover_note note;

        if (peer != gainer && peer->deciding &&
            !(handover_note_of(shards, peer, &note) && satisfies(shards, gainer, &note)))
            return false;
    }
    return true;
}

/* What arrives later waits for the next question, so that a stream of changes starves nothing. */
static void ask(const struct shards *shards, struct shard *shard)
{
    struct pools_state *pools = &shard->reconciler->pools;

    for (struct link *link; (link = list_pop_link(&pools->arriving));)
        list_add(&pools->awaited, link);
    memcpy(shard->needed, shards->put, sizeof(shard->needed));
    shard->asking = true;
}

static bool has_question(const struct shard *shard)
{
    return !shard->started || shard->reconciler->pools.arriving.count;
}

bool shards_hand_over(struct shards *shards, const struct handover_note *notes, size_t count)
{
    bool any = false;

    SHARD_EACH(shard, shards) {
        while (shard->asking || has_question(shard)) {
            if (!shard->asking)
                ask(shards, shard);
            /* One that only watches harms nobody by using what it is given. */
            if (shard->deciding && !all_have_let_go(shards, shard, notes, count))
                break;
            arrivals_welcome(shard->reconciler);
            shard->asking = false;
            /* A first decision restores holds and seats, and needs all its nodes for that. */
            shard->started |= !shard->reconciler->pools.arriving.count;
            any = true;
        }
    }
    return any;
}

bool shards_await_hand_over(const struct shards *shards)
{
    SHARD_EACH(shard, shards) {
        if (shard->asking || has_question(shard))
            return true;
    }
    return false;
}
