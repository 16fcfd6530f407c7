/* The search for the smallest changes that start the work.
 *
 * Each remedy is tried at its largest, and if that works it is halved down to a level below which
 * it does not. If none is enough for the researcher, or none for an administrator, those that
 * combine are made at once; those that can be spared are dropped, and the rest are halved in turn.
 * What is suggested is always a change that was tried. */
#include "sim/explain/inquiry.h"

enum {
    MOST_TRIALS = 250
};

struct suggestion_found {
    struct doc *record;
    int64_t evicted_pods;
    size_t rank;
};

struct search {
    const struct inquiry *inquiry;
    struct remedies remedies;
    int64_t *levels; /* of each remedy in the change at hand; 0 leaves it out */
    int64_t unchanged_s;
    struct doc *result; /* of the last trial that worked */
    int64_t trials;
    bool broke;
    struct error *err;
    VEC(struct suggestion_found) found;
};

static void compose(const struct search *search, struct change *change)
{
    for (size_t i = 0; i < search->remedies.list.count; i++) {
        const struct remedy *remedy = &search->remedies.list.items[i];

        if (search->levels[i])
            remedy->apply(search->inquiry, remedy, search->levels[i], change);
    }
}

static bool works(struct search *search)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(change) struct change change = {&arena};

    compose(search, &change);
    if (search->broke || search->trials == MOST_TRIALS || !change.first)
        return false;
    search->trials++;

    struct doc *result =
        trial_run(search->inquiry, &change, search->inquiry->scene->patience_ms, search->err);

    search->broke = !result;
    if (doc_int(result, "startsInSeconds", INT64_MAX) >= search->unchanged_s)
        return false;
    search->result = result;
    return true;
}

/* The change at hand works, before and after. */
static void shrink(struct search *search, int64_t *level)
{
    int64_t fails = 0, enough = *level;

    while (enough - fails > 1) {
        *level = fails + (enough - fails) / 2;
        *(works(search) ? &enough : &fails) = *level;
    }
    *level = enough;
}

static void put_authors(struct arena *arena, const struct search *search, struct doc *record)
{
    static const char *const authors[] = {NULL, "researcher", "administrator", "both"};
    struct doc *types = doc_put_array(arena, record, "types");
    unsigned who = 0;

    for (size_t i = 0; i < search->remedies.list.count; i++) {
        const struct remedy *remedy = &search->remedies.list.items[i];

        if (search->levels[i] && !doc_find(types, "", remedy->type))
            doc_put_string(arena, types, NULL, remedy->type);
        if (search->levels[i])
            who |= 1U << remedy->by_administrator;
    }
    doc_put_string(arena, record, "who", authors[who]);
}

static void keep(struct search *search)
{
    struct arena *arena = search->inquiry->scene->arena;
    SCOPED(change) struct change change = {arena};
    struct suggestion_found found = {doc_new(arena, DOC_OBJECT, NULL), 0, search->found.count};

    compose(search, &change);
    VEC_EACH(earlier, &search->found) {
        if (str_equal(doc_string(earlier->record, "summary"), change.words.bytes))
            return;
    }
    doc_put_string(arena, found.record, "summary", arena_strdup(arena, text_string(&change.words)));
    put_authors(arena, search, found.record);
    DOC_EACH(member, search->result) {
        if (!str_equal(member->key, "startsFirst"))
            doc_set(found.record, member->key, doc_copy(arena, member));
    }
    doc_set(found.record, "changes", change_describe(arena, &change));
    DOC_EACH(victim, doc_get(found.record, "evicts"))
        found.evicted_pods += doc_int(victim, "pods", 0);
    VEC_PUSH(&search->found, found);
}

static void try_each(struct search *search)
{
    const char *served = NULL;

    for (size_t i = 0; i < search->remedies.list.count; i++) {
        const struct remedy *remedy = &search->remedies.list.items[i];

        search->levels[i] = str_equal(served, remedy->type) ? 0 : GREATER(remedy->most, 0);
        if (works(search)) {
            shrink(search, &search->levels[i]);
            keep(search);
            served = remedy->type;
        }
        search->levels[i] = 0;
    }
}

enum company {
    RESEARCHER_ALONE,
    WORK_UNDIMINISHED,
    EVERYTHING
};

static bool takes_part(const struct remedy *remedy, enum company company)
{
    return remedy->combines && !(company == RESEARCHER_ALONE && remedy->by_administrator) &&
           !(company == WORK_UNDIMINISHED && remedy->diminishes);
}

static void try_together(struct search *search, enum company company)
{
    const struct remedy *remedies = search->remedies.list.items;
    size_t count = search->remedies.list.count;

    for (size_t i = 0; i < count; i++)
        search->levels[i] = takes_part(&remedies[i], company) ? GREATER(remedies[i].most, 0) : 0;
    if (!works(search))
        return;
    for (size_t i = count; i-- > 0;) {
        int64_t level = search->levels[i];

        search->levels[i] = 0;
        if (level && !works(search))
            search->levels[i] = level;
    }
    for (size_t i = count; i-- > 0;)
        shrink(search, &search->levels[i]);
    keep(search);
}

static bool has_found(const struct search *search, const char *who)
{
    VEC_EACH(found, &search->found) {
        if (str_equal(doc_string(found->record, "who"), who))
            return true;
    }
    return false;
}

static int by_harm(const void *left, const void *right)
{
    const struct suggestion_found *a = left, *b = right;

    return a->evicted_pods != b->evicted_pods ? COMPARE(a->evicted_pods, b->evicted_pods)
                                              : COMPARE(a->rank, b->rank);
}

static void gather_remedies(const struct inquiry *inquiry, struct remedies *remedies)
{
    remedies_of_work(inquiry, remedies);

    size_t of_work = remedies->list.count;

    remedies_of_queues(inquiry, remedies);
    if (inquiry->tally.contender.local_queue)
        remedies_of_admission(inquiry, remedies);
    remedies_of_nodes(inquiry, remedies);
    for (size_t i = of_work; i < remedies->list.count; i++)
        remedies->list.items[i].by_administrator = true;
}

bool suggest(const struct inquiry *inquiry, const struct doc *unchanged, struct doc *answer,
             struct error *err)
{
    struct arena *arena = inquiry->scene->arena;
    struct search search = {
        inquiry, .unchanged_s = doc_int(unchanged, "startsInSeconds", INT64_MAX), .err = err};
    struct doc *list = doc_put_array(arena, answer, "suggestions");

    gather_remedies(inquiry, &search.remedies);
    search.levels = ARENA_NEW(arena, int64_t, search.remedies.list.count);
    try_each(&search);
    if (!has_found(&search, "researcher"))
        try_together(&search, RESEARCHER_ALONE);
    if (!has_found(&search, "administrator"))
        try_together(&search, WORK_UNDIMINISHED);
    if (!search.found.count)
        try_together(&search, EVERYTHING);
    VEC_SORT(&search.found, by_harm);
    VEC_EACH(found, &search.found)
        doc_append(list, NULL, found->record);
    doc_put_int(arena, answer, "trials", search.trials);
    VEC_RELEASE(&search.found);
    VEC_RELEASE(&search.remedies.list);
    return !search.broke;
}
