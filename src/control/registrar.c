#include "control/registrar.h"

#include "base/duration.h"
#include "control/keyring.h"
#include "control/mirror.h"
#include "control/probe.h"
#include "dialect/core/meta.h"
#include "reconcile/review_hooks.h"

#include <event2/http.h>

#define SECRET_NAME "allot-webhook"
#define CONFIGURATION_NAME "allot"
#define SERVICE_PORT_KEY "allot.scheduler/service-port"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

struct registrar {
    struct registrar_options options;
    char *host; /* that the API server expects the certificate to name */
    struct mirror secret, configurations[REVIEW_PHASE_COUNT];
    struct keyring keyring;
    char *served; /* the certificate that the server has, or NULL */
    struct probe probe;
    bool standby, trusted; /* the second: the configurations name the served certificate */

    /* What follows from the latest context. */
    struct arena arena;
    struct doc *hooks[REVIEW_PHASE_COUNT];
    const char *revision; /* NULL before the first */

    int64_t due_ms;
};

/* The caller frees it. NULL unless the API server would accept the URL. */
static char *host_of_url(const char *url)
{
    struct evhttp_uri *uri = evhttp_uri_parse(url);

    if (!uri)
        return NULL;

    const char *host = str_or(evhttp_uri_get_host(uri), "");
    int length = (int)strlen(host), brackets = *host == '[';
    bool sound = length && str_equal(evhttp_uri_get_scheme(uri), "https") &&
                 !evhttp_uri_get_userinfo(uri) && !strpbrk(url, "?#") &&
                 (brackets || !host[strspn(host, NAME_CHARACTERS "._ABCDEFGHIJKLMNOPQRSTUVWXYZ")]);
    char *result = sound ? str_printf("%.*s", length - 2 * brackets, host + brackets) : NULL;

    evhttp_uri_free(uri);
    return result;
}

bool registrar_check_url(const char *url, struct error *err)
{
    AUTO_FREE char *host = host_of_url(url);

    return host || error_set(err, "expected https://HOST[:PORT][/PATH], with no user or query");
}

bool registrar_check_service(const char *name, struct error *err)
{
    return (!name[strspn(name, NAME_CHARACTERS)] && strlen(name) <= 63) ||
           error_set(err, "expected the name of a Service in allot's namespace, got '%.64s'", name);
}

struct registrar *registrar_new(struct kube *kube, const char *system_namespace,
                                const struct registrar_options *options)
{
    static const char version[] = "admissionregistration.k8s.io/v1";
    struct registrar *registrar = NEW(struct registrar);

    registrar->options = *options;
    registrar->host = options->url
                          ? host_of_url(options->url)
                          : str_printf("%s.%s.svc", options->service, options->service_namespace);
    registrar->probe = (struct probe){kube, system_namespace};
    mirror_init(&registrar->secret, kube,
                (struct mirror_target){"v1", "Secret", "secrets", system_namespace, SECRET_NAME});
    mirror_init(&registrar->configurations[REVIEW_MUTATE], kube,
                (struct mirror_target){version, "MutatingWebhookConfiguration",
                                       "mutatingwebhookconfigurations", NULL, CONFIGURATION_NAME});
    mirror_init(&registrar->configurations[REVIEW_VALIDATE], kube,
                (struct mirror_target){version, "ValidatingWebhookConfiguration",
                                       "validatingwebhookconfigurations", NULL,
                                       CONFIGURATION_NAME});
    return registrar;
}

void registrar_free(struct registrar *registrar)
{
    if (!registrar)
        return;
    mirror_release(&registrar->secret);
    for (int phase = 0; phase < REVIEW_PHASE_COUNT; phase++)
        mirror_release(&registrar->configurations[phase]);
    keyring_release(&registrar->keyring);
    arena_release(&registrar->arena);
    free(registrar->served);
    free(registrar->host);
    free(registrar);
}

bool registrar_apply(struct registrar *registrar, const struct kube_message *message)
{
    bool ours = mirror_apply(&registrar->secret, message) ||
                mirror_apply(&registrar->configurations[REVIEW_MUTATE], message) ||
                mirror_apply(&registrar->configurations[REVIEW_VALIDATE], message) ||
                probe_apply(&registrar->probe, message);

    if (ours)
        registrar->due_ms = 0;
    return ours;
}

void registrar_set_context_take(struct registrar *registrar, struct review_context *context)
{
    struct arena arena = {0};
    uint64_t hash = 0;

    /* Not the context's own hash: much of a context does not bear on the hooks. */
    for (int phase = 0; phase < REVIEW_PHASE_COUNT; phase++)
        hash ^= doc_hash(review_hooks(&arena, context, phase, ""), NULL);

    const char *revision = arena_printf(&arena, "%016llx", (unsigned long long)hash);

    for (int phase = 0; phase < REVIEW_PHASE_COUNT; phase++) {
        registrar->hooks[phase] = review_hooks(&arena, context, phase, revision);
        if (!str_equal(revision, registrar->revision))
            mirror_hurry(&registrar->configurations[phase]);
    }
    arena_release(&registrar->arena);
    registrar->arena = arena;
    registrar->revision = revision;
    registrar->due_ms = 0;
    registrar->options.set_context_take(registrar->options.server, context);
}

/* Whether that time has come. If not, the registrar is tended again then. */
static bool is_due(struct registrar *registrar, int64_t at_ms, int64_t now_ms)
{
    if (at_ms > now_ms)
        registrar->due_ms = LESSER(registrar->due_ms, at_ms);
    return at_ms <= now_ms;
}

static void store(struct registrar *registrar, const struct keyring *keyring, int64_t now_ms)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc *secret = mirror_draft(&registrar->secret, &arena);

    keyring_write(keyring, &arena, secret);
    mirror_write(&registrar->secret, secret, now_ms);
}

/* A new certificate is used only once it comes back from the Secret, since another replica's may
 * have got there first. A Secret that was lost gets the certificates that are in use. */
static void tend_secret(struct registrar *registrar, int64_t now_ms)
{
    struct mirror *secret = &registrar->secret;
    SCOPED(keyring) struct keyring renewed = {0};
    struct error err;
    bool stored;

    if (!keyring_read(&registrar->keyring, secret->object, registrar->host, &stored, &err)) {
        error_wrap(&err, "delete it to have another made");
        mirror_complain(secret, "use", err.message);
        return;
    }

    bool expiring = is_due(registrar, keyring_renewal_ms(&registrar->keyring), now_ms);

    if (registrar->standby || (stored && !expiring) ||
        !is_due(registrar, mirror_next_write_ms(secret), now_ms))
        return;
    if (!expiring)
        store(registrar, &registrar->keyring, now_ms);
    else if (keyring_renew(&registrar->keyring, registrar->host, now_ms, &renewed, &err))
        store(registrar, &renewed, now_ms);
    else
        mirror_complain(secret, "write", err.message);
}

static void tend_server(struct registrar *registrar, int64_t now_ms)
{
    const struct certificate *certificate = keyring_serving(&registrar->keyring, now_ms);
    struct error err;

    is_due(registrar, keyring_handover_ms(&registrar->keyring), now_ms);
    if (!certificate || str_equal(certificate->pem, registrar->served))
        return;
    if (registrar->options.set_certificate(registrar->options.server, certificate->pem,
                                           certificate->key, &err))
        xstrset(&registrar->served, certificate->pem);
    else
        mirror_complain(&registrar->secret, "use", err.message);
}

/* The port of the Service, if the configuration's owner leaves its hooks to allot; else 0. */
static int64_t entrusted_port(const struct registrar *registrar, const struct doc *configuration)
{
    const char *text = meta_annotation(configuration, SERVICE_PORT_KEY);
    int64_t port;

    return registrar->options.service && text && str_to_int64(text, &port) && port > 0 &&
                   port <= UINT16_MAX
               ? port
               : 0;
}

static void put_service(struct arena *arena, struct doc *client,
                        const struct registrar_options *options, enum review_phase phase,
                        int64_t port)
{
    struct doc *service = doc_put_object(arena, client, "service");

    doc_put_string(arena, service, "namespace", options->service_namespace);
    doc_put_string(arena, service, "name", options->service);
    doc_put_string(arena, service, "path", review_phase_path(phase));
    doc_put_int(arena, service, "port", port);
}

/* Returns whether any hook now leads to this process. */
static bool fill_in(const struct registrar *registrar, struct arena *arena, enum review_phase phase,
                    struct doc *configuration)
{
    const struct registrar_options *options = &registrar->options;
    SCOPED(text) struct text bundle = {0};
    int64_t port = entrusted_port(registrar, configuration);
    bool any = false;

    keyring_add_bundle(&bundle, &registrar->keyring);
    if (options->url || port)
        doc_set(configuration, "webhooks", doc_copy(arena, registrar->hooks[phase]));
    DOC_EACH(hook, doc_get(configuration, "webhooks")) {
        struct doc *client = doc_put_object(arena, hook, "clientConfig");

        if (options->url) {
            int length = (int)strlen(options->url) - str_ends(options->url, "/");

            doc_put_string(
                arena, client, "url",
                arena_printf(arena, "%.*s%s", length, options->url, review_phase_path(phase)));
        } else if (port) {
            put_service(arena, client, options, phase, port);
        } else if (!str_equal(doc_string(client, "service.name"), options->service) ||
                   !str_equal(doc_string(client, "service.namespace"),
                              options->service_namespace)) {
            continue;
        }
        doc_put_string(arena, client, "caBundle", arena_strdup(arena, bundle.bytes));
        any = true;
    }
    return any;
}

/* Returns whether the cluster has it as it should be. */
static bool tend_configuration(struct registrar *registrar, enum review_phase phase, int64_t now_ms)
{
    struct mirror *mirror = &registrar->configurations[phase];
    SCOPED(arena) struct arena arena = {0};
    struct doc *draft = mirror_draft(mirror, &arena);

    if (!mirror->loaded)
        return false;
    if (!fill_in(registrar, &arena, phase, draft)) {
        mirror_complain(
            mirror, "fill in",
            arena_printf(&arena,
                         "it must exist, with a port in the annotation " SERVICE_PORT_KEY
                         " or a hook that calls Service %s/%s",
                         registrar->options.service_namespace, registrar->options.service));
        return false;
    }
    if (doc_hash(doc_get(draft, "webhooks"), NULL) ==
        doc_hash(doc_get(mirror->object, "webhooks"), NULL))
        return true;
    if (is_due(registrar, mirror_next_write_ms(mirror), now_ms))
        mirror_write(mirror, draft, now_ms);
    return false;
}

/* Its address and its hooks are the leader's business, and may be those of another version. */
static bool is_trusted(const struct registrar *registrar, enum review_phase phase)
{
    const struct doc *configuration = registrar->configurations[phase].object;
    const struct doc *hooks = doc_get(configuration, "webhooks");
    SCOPED(text) struct text bundle = {0};

    /* An upgrade that turns the webhook on would wait for ever on a leader that has none. */
    if (entrusted_port(registrar, configuration) && !doc_first(hooks))
        return true;
    keyring_add_bundle(&bundle, &registrar->keyring);
    return registrar->served && doc_find(hooks, "clientConfig.caBundle", bundle.bytes);
}

/* Configurations that are not allot's own may lack the hook, and are then taken on trust. */
static bool can_be_probed(const struct registrar *registrar)
{
    for (int phase = 0; phase < REVIEW_PHASE_COUNT; phase++) {
        if (!doc_find(doc_get(registrar->configurations[phase].object, "webhooks"), "name",
                      PROBE_HOOK))
            return false;
    }
    return true;
}

int64_t registrar_tend(struct registrar *registrar, int64_t now_ms)
{
    if (!registrar->revision)
        return NEVER;
    if (now_ms < registrar->due_ms)
        return registrar->due_ms;
    /* Certificates go by the wall clock, which timers do not follow over months. */
    registrar->due_ms = now_ms + HOUR_MS;
    tend_secret(registrar, now_ms);
    tend_server(registrar, now_ms);
    if (registrar->standby) {
        registrar->trusted =
            is_trusted(registrar, REVIEW_MUTATE) && is_trusted(registrar, REVIEW_VALIDATE);
        return registrar->due_ms;
    }

    bool registered = registrar->served;

    for (int phase = 0; registrar->served && phase < REVIEW_PHASE_COUNT; phase++)
        registered &= tend_configuration(registrar, phase, now_ms);
    if (registered && !can_be_probed(registrar))
        registrar->probe.passed = true;
    /* A Service leads only to pods that are ready, so readiness cannot wait for the probe. */
    if (registered && entrusted_port(registrar, registrar->configurations[REVIEW_MUTATE].object))
        registrar->probe.after_readiness = true;
    if (registered && is_due(registrar, probe_next_ms(&registrar->probe), now_ms))
        probe_send(&registrar->probe, registrar->revision, now_ms);
    return registrar->due_ms;
}

void registrar_set_role(struct registrar *registrar, bool standby, uint64_t term)
{
    registrar->standby = standby;
    registrar->secret.term = registrar->probe.term = term;
    for (int phase = 0; phase < REVIEW_PHASE_COUNT; phase++)
        registrar->configurations[phase].term = term;
    registrar->due_ms = 0;
}

bool registrar_in_force(const struct registrar *registrar)
{
    return registrar->standby ? registrar->trusted
                              : registrar->probe.passed || registrar->probe.after_readiness;
}
