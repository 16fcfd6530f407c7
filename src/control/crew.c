#include "control/crew.h"

#include "base/duration.h"
#include "base/vec.h"
#include "control/log.h"
#include "control/send.h"
#include "reconcile/shards/handover.h"

enum {
    DECISIONS_PER_TURN = 1000,
    /* Beside other shards a turn also ends after this long. */
    TURN_MS = 10,
    /* Enough to keep the client's connections busy. The rest stay undrafted, and so coalesce. */
    MOST_DECISIONS_OUT = 128,
    MOST_OTHER_WRITES_OUT = 48,
    NOTE_INTERVAL_MS = 250,
    FAILURE_LOG_INTERVAL_MS = 10000,
};

/* The owner of a shard. */
struct post {
    uint64_t term;
    size_t decisions_out, other_writes_out;
    bool gave_way; /* its other writes did, in the last round */
};

struct crew {
    struct kube *kube;
    struct shards *shards;
    struct feed *feed;
    struct election *election;
    bool default_pool_only, standing;
    int64_t next_note_ms; /* on the steady clock */
    bool owes_notes;
    int64_t quiet_until_ms[INTENT_EVENT + 1]; /* for the log of each type's failures */
};

struct crew *crew_new(struct kube *kube, struct shards *shards, struct feed *feed,
                      struct election *election, bool default_pool_only)
{
    struct crew *crew = NEW(struct crew);

    *crew = (struct crew){kube, shards, feed, election, default_pool_only};
    crew_follow_roles(crew);
    return crew;
}

void crew_free(struct crew *crew)
{
    if (!crew)
        return;
    SHARD_EACH(shard, crew->shards)
        free(STEAL(shard->owner));
    free(crew);
}

void crew_stand_for_election(struct crew *crew)
{
    crew->standing = true;
}

uint64_t crew_term(const struct shard *shard)
{
    return shard->owner ? ((const struct post *)shard->owner)->term : 0;
}

static bool contends_for(const struct crew *crew, const struct shard *shard)
{
    return shard->served && !(crew->default_pool_only && shard->pool);
}

/* Whether its reconciler was made for a role that is over. */
static bool is_outdated(const struct crew *crew, const struct shard *shard)
{
    return crew->election && crew_term(shard) != election_term(crew->election, shard->pool);
}

static bool is_at_work(const struct crew *crew, const struct shard *shard)
{
    return shard->started && shard->owner && !is_outdated(crew, shard);
}

static void retire(struct crew *crew, struct shard *shard)
{
    if (crew->election)
        election_leave(crew->election, shard->pool);
    log_info("no longer following node pool '%s'", str_or(shard->pool, "default"));
    free(STEAL(shard->owner));
}

bool crew_follow_roles(struct crew *crew)
{
    bool replaced = false;

    SHARD_EACH(shard, crew->shards) {
        if (!shard->owner && shard->served) {
            shard->owner = NEW(struct post);
            if (shard->pool)
                log_info("following node pool '%s' for shard %s", shard->pool,
                         shards_name_of(crew->shards, shard->pool));
        }

        struct post *post = shard->owner;

        if (crew->election && crew->standing && contends_for(crew, shard))
            election_join(crew->election, shard->pool);
        /* The old reconciler goes once it has all its intents back, which a term's end hastens. */
        if (!post || post->decisions_out || post->other_writes_out)
            continue;
        if (is_outdated(crew, shard)) {
            post->term = election_term(crew->election, shard->pool);
            shards_reset(crew->shards, shard, post->term != 0);
            replaced = true;
        }
        if (shard_is_finished(shard))
            retire(crew, shard);
    }
    if (replaced)
        feed_start_over(crew->feed);
    return replaced;
}

bool crew_awaits_election(const struct crew *crew)
{
    SHARD_EACH(shard, crew->shards) {
        if (!crew->election || shard->deciding || !contends_for(crew, shard))
            continue;

        const char *holder = election_holder(crew->election, shard->pool);

        if (!crew->standing || !holder || str_equal(holder, election_identity(crew->election)))
            return true;
    }
    return false;
}

struct notes {
    VEC(struct handover_note) list;
};

static void gather_note(void *context, const char *text)
{
    VEC_PUSH(&((struct notes *)context)->list, handover_note_read(text));
}

static bool hand_over(struct crew *crew)
{
    struct notes notes = {0};

    if (!shards_await_hand_over(crew->shards) ||
        (crew->election && !election_is_current(crew->election)))
        return false;
    if (crew->election)
        election_visit_peers(crew->election, gather_note, &notes);

    bool any = shards_hand_over(crew->shards, notes.list.items, notes.list.count);

    VEC_RELEASE(&notes.list);
    return any;
}

static void note_peer(void *has_peers, const char *note)
{
    (void)note;
    *(bool *)has_peers = true;
}

/* Each new one is a write of the Lease, so they are paced, and made only for somebody. */
static void publish_notes(struct crew *crew)
{
    bool has_peers = false;

    election_visit_peers(crew->election, note_peer, &has_peers);
    crew->owes_notes = has_peers && steady_clock_ms() < crew->next_note_ms;
    if (!has_peers || crew->owes_notes)
        return;
    crew->next_note_ms = steady_clock_ms() + NOTE_INTERVAL_MS;
    SHARD_EACH(shard, crew->shards) {
        SCOPED(text) struct text text = {0};
        struct handover_note note;

        if (!shard->deciding || is_outdated(crew, shard) ||
            !handover_note_of(crew->shards, shard, &note))
            continue;
        handover_note_write(&text, &note);
        election_set_note(crew->election, shard->pool, text.bytes);
    }
}

static bool take_turn(const struct crew *crew, struct reconciler *reconciler)
{
    if (shards_count(crew->shards) == 1)
        return reconciler_decide(reconciler, DECISIONS_PER_TURN);

    int64_t ends_ms = steady_clock_ms() + TURN_MS;

    for (int i = 0; i < DECISIONS_PER_TURN && steady_clock_ms() < ends_ms; i++) {
        if (reconciler_decide(reconciler, 1))
            return true;
    }
    return false;
}

bool crew_decide(struct crew *crew)
{
    bool done = true;

    hand_over(crew);
    SHARD_EACH(shard, crew->shards) {
        if (!is_at_work(crew, shard))
            continue;
        done &= take_turn(crew, shard->reconciler);
        reconciler_report(shard->reconciler);
    }
    if (crew->election)
        publish_notes(crew);
    return !hand_over(crew) && done;
}

bool crew_is_settled(struct crew *crew)
{
    SHARD_EACH(shard, crew->shards) {
        if (is_at_work(crew, shard) && !reconciler_decide(shard->reconciler, 0))
            return false;
    }
    return true;
}

int64_t crew_deadline(const struct crew *crew, int64_t now_ms)
{
    int64_t deadline_ms = crew->owes_notes ? now_ms + NOTE_INTERVAL_MS : NEVER;

    SHARD_EACH(shard, crew->shards) {
        if (!is_at_work(crew, shard))
            continue;
        deadline_ms = LESSER(deadline_ms, reconciler_deadline(shard->reconciler));
        deadline_ms = LESSER(deadline_ms, reconciler_next_tick(shard->reconciler));
    }
    return deadline_ms;
}

static void log_about(const char *before, const struct reference *subject, const char *message)
{
    log_warning("%s%s%s %s%s%s: %s", before, *before ? " " : "", subject->kind,
                str_or(subject->namespace, ""), subject->namespace ? "/" : "", subject->name,
                message);
}

static void send_intents(struct crew *crew, const struct shard *shard, enum urgency urgency,
                         size_t *out, size_t most)
{
    struct intent *intent;

    while (*out < most && (intent = reconciler_next_intent(shard->reconciler, urgency))) {
        if (intent->warning)
            log_about("", &intent->subject, intent->warning);
        if (intent->type == INTENT_EVICT)
            log_info("evicting pod %s/%s: %s%s%s", intent->subject.namespace, intent->subject.name,
                     intent->reason, intent->by ? " for " : "", str_or(intent->by, ""));
        feed_address(crew->feed, intent);
        intent_send(crew->kube, intent, crew_term(shard));
        ++*out;
    }
}

void crew_send(struct crew *crew, bool decisions_only)
{
    SHARD_EACH(shard, crew->shards) {
        if (!shard->deciding || !is_at_work(crew, shard))
            continue;

        struct post *post = shard->owner;
        bool was_quiet = !post->decisions_out && !post->gave_way;

        send_intents(crew, shard, URGENCY_DECISION, &post->decisions_out, MOST_DECISIONS_OUT);
        /* A lone pod's Binding does not have to compete with its own PodGroup. */
        post->gave_way = was_quiet && post->decisions_out;
        if (decisions_only || post->gave_way || post->decisions_out == MOST_DECISIONS_OUT)
            continue;
        /* Records come first, but leave reports some room. */
        send_intents(crew, shard, URGENCY_RECORD, &post->other_writes_out,
                     MOST_OTHER_WRITES_OUT - 1);
        send_intents(crew, shard, URGENCY_REPORT, &post->other_writes_out, MOST_OTHER_WRITES_OUT);
    }
}

static const struct shard *sender_of(const struct crew *crew, const struct intent *intent)
{
    SHARD_EACH(shard, crew->shards) {
        if (shard->reconciler == intent->maker)
            return shard;
    }
    abort();
}

void crew_hear_reply(struct crew *crew, const struct kube_message *reply, int64_t now_ms)
{
    struct intent *intent = (struct intent *)reply->tag;
    const struct shard *shard = sender_of(crew, intent);
    struct post *post = shard->owner;
    struct outcome outcome = {reply->status, reply->problem, reply->object};
    int64_t *quiet_until_ms = &crew->quiet_until_ms[intent->type];

    log_debug("%s %s %s%s%s: %d %s", intent_verb(intent), intent->subject.kind,
              str_or(intent->subject.namespace, ""), intent->subject.namespace ? "/" : "",
              intent->subject.name, outcome.status, str_or(outcome.problem, "ok"));
    /* Losing a race with a change or a deletion is routine. */
    if (!outcome_ok(&outcome) && outcome.status != 404 && outcome.status != 409 &&
        now_ms >= *quiet_until_ms && !is_outdated(crew, shard)) {
        AUTO_FREE char *attempt = str_printf("cannot %s", intent_verb(intent));

        log_about(attempt, &intent->subject, outcome.problem);
        *quiet_until_ms = now_ms + FAILURE_LOG_INTERVAL_MS;
    }
    --*(intent->urgency == URGENCY_DECISION ? &post->decisions_out : &post->other_writes_out);
    shards_finish(intent, &outcome);
}

bool crew_has_decisions_out(const struct crew *crew)
{
    SHARD_EACH(shard, crew->shards) {
        if (shard->owner && ((const struct post *)shard->owner)->decisions_out)
            return true;
    }
    return false;
}
