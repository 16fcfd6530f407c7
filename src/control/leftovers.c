#include "control/leftovers.h"

#include "control/log.h"
#include "dialect/kueue/names.h"

#include <poll.h>

struct suspect {
    const char *kind, *plural, *name;
    bool is_definition;
    bool logged;
};

struct leftovers {
    struct arena arena;
    VEC(struct suspect) suspects; /* each is the tag of its messages */
};

static struct leftovers *follow_all(struct kube *kube, bool once)
{
    struct leftovers *leftovers = NEW(struct leftovers);
    struct arena *arena = &leftovers->arena;

    for (size_t id = 0; id < kind_count(); id++) {
        if (kind_is_kueue(kind_at(id)))
            VEC_PUSH(&leftovers->suspects,
                     {"CustomResourceDefinition", "customresourcedefinitions",
                      arena_printf(arena, "%s." KUEUE_GROUP, kind_at(id)->plural), true});
    }
    VEC_PUSH(&leftovers->suspects, {"MutatingWebhookConfiguration", "mutatingwebhookconfigurations",
                                    "kueue-mutating-webhook-configuration"});
    VEC_PUSH(&leftovers->suspects,
             {"ValidatingWebhookConfiguration", "validatingwebhookconfigurations",
              "kueue-validating-webhook-configuration"});
    VEC_EACH(suspect, &leftovers->suspects) {
        const char *group = suspect->is_definition ? "apiextensions" : "admissionregistration";

        kube_follow(
            kube,
            &(struct kube_source){
                .paths = {arena_printf(arena, "/apis/%s.k8s.io/v1/%s", group, suspect->plural)},
                .field_selector = arena_printf(arena, "metadata.name=%s", suspect->name),
                .list_only = once,
                .tag = suspect});
    }
    return leftovers;
}

struct leftovers *leftovers_new(struct kube *kube)
{
    return follow_all(kube, false);
}

void leftovers_free(struct leftovers *leftovers)
{
    if (!leftovers)
        return;
    VEC_RELEASE(&leftovers->suspects);
    arena_release(&leftovers->arena);
    free(leftovers);
}

static const struct doc *object_of(const struct kube_message *message)
{
    if (message->type == KUBE_LIST_PAGE)
        return doc_first(message->object);
    return message->type == KUBE_PUT ? message->object : NULL;
}

/* What is wrong with it, or NULL. The caller frees it. */
static char *complaint(const struct suspect *suspect, const struct doc *object)
{
    if (!suspect->is_definition && doc_first(doc_get(object, "webhooks")))
        return str_printf("Kueue's webhook is still registered, and once Kueue is gone it refuses "
                          "jobs and pods; to remove it: kubectl delete %s %s",
                          suspect->plural, suspect->name);
    if (str_equal(doc_string(object, "spec.conversion.strategy"), "Webhook"))
        return str_printf(
            "Kueue's webhook still converts its versions, and once Kueue is gone only "
            "the stored version answers; to cure it: kubectl patch crd %s --type=merge -p "
            "'{\"spec\":{\"conversion\":{\"strategy\":\"None\",\"webhook\":null}}}'",
            suspect->name);
    return NULL;
}

static void log_once(struct suspect *suspect, const struct doc *object)
{
    AUTO_FREE char *words = complaint(suspect, object);

    if (words && !suspect->logged)
        log_warning("%s %s: %s", suspect->kind, suspect->name, words);
    suspect->logged = words;
}

bool leftovers_apply(struct leftovers *leftovers, const struct kube_message *message)
{
    VEC_EACH(suspect, &leftovers->suspects) {
        if (message->tag != suspect)
            continue;
        if (object_of(message) || message->type == KUBE_DELETE)
            log_once(suspect, object_of(message));
        return true;
    }
    return false;
}

void leftovers_find(struct kube *kube, struct findings *findings)
{
    AUTO(leftovers) struct leftovers *leftovers = follow_all(kube, true);

    for (size_t left = leftovers->suspects.count; left;) {
        AUTO(kube_message) struct kube_message *message = kube_receive(kube);

        if (!message) {
            poll(&(struct pollfd){.fd = kube_descriptor(kube), .events = POLLIN}, 1, -1);
            continue;
        }

        const struct suspect *suspect = message->tag;
        AUTO_FREE char *words = complaint(suspect, object_of(message));

        if (words)
            findings_add(findings, (struct finding){suspect->is_definition ? SEVERITY_ERROR
                                                                           : SEVERITY_WARNING,
                                                    suspect->kind, NULL, suspect->name, words});
        left -= message->type == KUBE_LIST_END || message->type == KUBE_FAILED;
    }
}

void leftovers_explain(const struct findings *findings, struct error *err)
{
    VEC_EACH(finding, &findings->list) {
        if (finding->severity == SEVERITY_ERROR) {
            error_set(err, "cannot read the cluster: %s %s: %s", finding->kind, finding->name,
                      finding->message);
            return;
        }
    }
}
