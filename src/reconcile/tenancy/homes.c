/* The namespaces of Projects. One that is made has no owner, so it outlives its Project. */
#include "dialect/kai/names.h"
#include "dialect/runai/project.h"
#include "reconcile/state.h"

static const struct namespace_entry *namespace_named(const struct reconciler *reconciler,
                                                     const char *name)
{
    return map_get(&reconciler->shelves[KIND_NAMESPACE].objects, name);
}

static struct queue_entry *project_of(const struct reconciler *reconciler,
                                      const struct namespace_entry *namespace)
{
    const struct map *projects = &reconciler->shelves[KIND_PROJECT].objects;

    return namespace && projects->count
               ? map_get(projects, project_of_namespace(namespace->object.name, namespace->labels))
               : NULL;
}

const char *homes_project_of(const struct reconciler *reconciler, const char *namespace)
{
    const struct queue_entry *project =
        project_of(reconciler, namespace_named(reconciler, namespace));

    return project ? project->object.name : NULL;
}

void homes_touch(struct reconciler *reconciler)
{
    reconciler->tenancy.homes_stale = true;
}

/* Why the namespace of the usual name cannot be made, or NULL. */
static const char *obstacle(struct reconciler *reconciler, const char *project, const char **name)
{
    struct arena *arena = &reconciler->scratch;
    struct error err;

    if (!project_namespace_name(arena, project, name, &err))
        return arena_strdup(arena, err.message);

    const struct namespace_entry *namesake = namespace_named(reconciler, *name);

    if (!namesake)
        return NULL;
    return arena_printf(arena, "namespace '%s' %s", *name,
                        namesake->deleting ? "is being deleted" : "is labelled for another queue");
}

const char *home_trouble(struct reconciler *reconciler, const struct queue_entry *project)
{
    const char *name;
    const char *cause =
        project->home.namespaces.count
            ? NULL
            : str_or(obstacle(reconciler, project->object.name, &name), project->home.refusal);

    return cause ? arena_printf(&reconciler->scratch,
                                "it has no namespace: %s; give it one with the label %s=%s", cause,
                                OLD_QUEUE_LABEL, project->object.name)
                 : NULL;
}

static bool draft(struct reconciler *reconciler, struct chore *chore, struct intent *intent)
{
    struct queue_entry *project = CONTAINER_OF(chore, struct queue_entry, home.making);
    const struct project_home *home = &project->home;
    struct object subject = {kind_at(KIND_NAMESPACE)};

    if (home->namespaces.count ? !home->unlabelled
                               : obstacle(reconciler, project->object.name, &subject.name) != NULL)
        return false;
    if (home->namespaces.count)
        subject.name = home->namespaces.items[0];
    return intent_fill(
        intent, home->namespaces.count ? INTENT_UPDATE : INTENT_CREATE, &subject,
        project_namespace_manifest(&reconciler->scratch, project->object.name, subject.name));
}

static void report(struct reconciler *reconciler, const struct queue_entry *project)
{
    list_add(&reconciler->engine->changed_queues, &project->queue->changed);
}

/* The watch shows the namespace that was made, or that someone else made first. A label is a
 * courtesy, and is not insisted on once it is refused. */
static bool finish(struct reconciler *reconciler, struct chore *chore, const struct intent *intent,
                   const struct outcome *outcome)
{
    struct queue_entry *project = CONTAINER_OF(chore, struct queue_entry, home.making);
    bool failed = !outcome_ok(outcome) && outcome->status != 409 && intent->type == INTENT_CREATE;

    free(project->home.refusal);
    project->home.refusal = failed ? str_printf("'%s' could not be made: %s", intent->subject.name,
                                                str_or(outcome->problem, "no answer came"))
                                   : NULL;
    report(reconciler, project);
    return failed || outcome_may_pass(outcome);
}

static const struct chore_type making_chore = {URGENCY_RECORD, draft, finish};

static void forget_namespaces(struct project_home *home)
{
    VEC_EACH(name, &home->namespaces)
        free(*name);
    VEC_RELEASE(&home->namespaces);
    home->unlabelled = false;
}

static int by_age(const void *left, const void *right)
{
    const struct namespace_entry *a = *(const struct namespace_entry *const *)left;
    const struct namespace_entry *b = *(const struct namespace_entry *const *)right;

    return a->age != b->age ? COMPARE(a->age, b->age) : strcmp(a->object.name, b->object.name);
}

static void hand_out_namespaces(struct reconciler *reconciler)
{
    VEC(struct namespace_entry *) homes = {0};

    MAP_EACH(namespace, &reconciler->shelves[KIND_NAMESPACE].objects, struct namespace_entry) {
        const struct queue_entry *project = project_of(reconciler, namespace);
        uint64_t tenant = project ? hash_string(0, project->object.name) : 0;

        /* Its pods may now be of another queue. */
        if (tenant != namespace->tenant)
            store_notify(reconciler, namespace->object.kind, NULL, namespace->object.name);
        namespace->tenant = tenant;
        if (project && !namespace->deleting)
            VEC_PUSH(&homes, namespace);
    }
    VEC_SORT(&homes, by_age);
    VEC_EACH(namespace, &homes) {
        struct project_home *home = &project_of(reconciler, *namespace)->home;

        if (!home->namespaces.count)
            home->unlabelled = str_empty(pairs_get((*namespace)->labels, OLD_QUEUE_LABEL));
        VEC_PUSH(&home->namespaces, xstrdup((*namespace)->object.name));
    }
    VEC_RELEASE(&homes);
}

/* O(namespaces + Projects). */
void homes_settle(struct reconciler *reconciler)
{
    const struct map *projects = &reconciler->shelves[KIND_PROJECT].objects;

    if (!reconciler->tenancy.homes_stale)
        return;
    reconciler->tenancy.homes_stale = false;
    MAP_EACH(project, projects, struct queue_entry)
        forget_namespaces(&project->home);
    hand_out_namespaces(reconciler);
    MAP_EACH(project, projects, struct queue_entry) {
        struct project_home *home = &project->home;
        bool wanting = !project->object.elsewhere && (!home->namespaces.count || home->unlabelled);

        /* The wait lets a labelled namespace that follows in the same file come first. */
        if (wanting && !home->wanting)
            chore_want_after(reconciler, &home->making, &making_chore,
                             reconciler->finite ? 0 : REPORT_DELAY_MS);
        else if (wanting && !home->making.timer.position)
            chore_want(reconciler, &home->making, &making_chore);
        home->wanting = wanting;
        report(reconciler, project);
    }
}

void home_put_status(struct reconciler *reconciler, const struct queue_entry *project,
                     struct doc *status)
{
    struct arena *arena = &reconciler->scratch;
    const struct project_home *home = &project->home;
    const char *trouble = home_trouble(reconciler, project);
    struct condition ready = {"NamespaceReady", false, trouble ? "NoNamespace" : "Pending",
                              str_or(trouble, "its namespace is being made")};

    if (home->namespaces.count) {
        struct doc *list = doc_put_array(arena, status, "namespaces");

        VEC_EACH(name, &home->namespaces)
            doc_put_string(arena, list, NULL, *name);
        doc_put_string(arena, status, "namespace", home->namespaces.items[0]);
        ready = (struct condition){ready.type, true, "Ready", "it has a namespace"};
    }
    write_condition(arena, doc_get(status, "conditions"), &ready,
                    doc_at(project->doc, "status.conditions"), reconciler->now_ms);
}

void home_release(struct reconciler *reconciler, struct project_home *home)
{
    chore_cancel(reconciler, &home->making);
    forget_namespaces(home);
    free(home->refusal);
}
