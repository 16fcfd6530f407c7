/* How a submission is reached: its ports, their Service and Ingress, and a gang's host names. */
#include "base/text.h"
#include "dialect/runai/draft.h"

#include <strings.h>

enum {
    NOTEBOOK_PORT = 8888,
    HIGHEST_PORT = 65535
};

static const struct service_type {
    const char *word, *type; /* no Service has a NULL type */
} service_types[] = {{"portforward", NULL},
                     {"clusterip", "ClusterIP"},
                     {"nodeport", "NodePort"},
                     {"loadbalancer", "LoadBalancer"},
                     {"ingress", "ClusterIP"}};

static const struct service_type *find_service_type(const char *word, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(service_types); i++) {
        if (strcasecmp(word, service_types[i].word) == 0)
            return &service_types[i];
    }
    error_set(err,
              "--service-type: expected portforward, clusterip, nodeport, loadbalancer or ingress, "
              "got '%.64s'",
              word);
    return NULL;
}

static bool read_port(struct draft *draft, const char *text, struct error *err)
{
    struct manifest_set *set = draft->set;
    struct submitted_port *port = &set->ports[set->port_count++];
    const char *colon = strchr(text, ':');

    if (!draft_read_count("--port", colon ? colon + 1 : text, 1, HIGHEST_PORT, &port->inside,
                          err) ||
        !draft_read_count("--port", arena_strndup(draft->arena, text, strcspn(text, ":")), 1,
                          HIGHEST_PORT, &port->outside, err))
        return false;
    for (const struct submitted_port *earlier = set->ports; earlier < port; earlier++) {
        if (earlier->inside == port->inside || earlier->outside == port->outside)
            return error_set(err, "--port: '%.64s' repeats an earlier port", text);
    }
    return true;
}

/* Returns its spec. */
static struct doc *add_service(struct draft *draft, const char *name, struct error *err)
{
    if (name[0] < 'a' || strlen(name) > LONGEST_LABEL_BYTES) {
        error_set(err,
                  "the job needs a Service '%s', whose name must start with a letter and have at "
                  "most 63 characters",
                  name);
        return NULL;
    }

    struct doc *spec =
        doc_put_object(draft->arena, draft_add_object(draft, "v1", "Service", name), "spec");

    doc_put_string(draft->arena, doc_put_object(draft->arena, spec, "selector"), SUBMITTED_LABEL,
                   draft->wish->name);
    return spec;
}

/* Makes each worker known to the others as NAME-RANK.NAME, from before it is ready. */
static bool write_host_names(struct draft *draft, struct error *err)
{
    struct doc *spec = add_service(draft, draft->wish->name, err);

    if (!spec)
        return false;
    doc_put_string(draft->arena, spec, "clusterIP", "None");
    doc_put_bool(draft->arena, spec, "publishNotReadyAddresses", true);
    doc_put_string(draft->arena, draft->pod_spec, "subdomain", draft->wish->name);
    return true;
}

static bool write_service(struct draft *draft, const char *type, struct error *err)
{
    struct arena *arena = draft->arena;
    struct manifest_set *set = draft->set;

    set->service_name =
        arena_printf(arena, "%s%s", draft->wish->name, draft->wish->workers ? "-ports" : "");

    struct doc *spec = add_service(draft, set->service_name, err);

    if (!spec)
        return false;
    doc_put_string(arena, spec, "type", type);
    if (draft->wish->workers)
        doc_put_string(arena, doc_get(spec, "selector"), "batch.kubernetes.io/job-completion-index",
                       "0");
    for (const struct submitted_port *port = set->ports; port < set->ports + set->port_count;
         port++) {
        struct doc *entry = draft_add_named(
            draft, spec, "ports", arena_printf(arena, "port-%lld", (long long)port->inside));

        doc_put_int(arena, entry, "port", port->outside);
        doc_put_int(arena, entry, "targetPort", port->inside);
        if (str_equal(type, "NodePort") && port->outside != port->inside)
            doc_put_int(arena, entry, "nodePort", port->outside);
    }
    return true;
}

static void write_ingress(struct draft *draft)
{
    struct arena *arena = draft->arena;
    struct manifest_set *set = draft->set;
    struct doc *ingress =
        draft_add_object(draft, "networking.k8s.io/v1", "Ingress", draft->wish->name);
    struct doc *rules = doc_put_array(arena, doc_put_object(arena, ingress, "spec"), "rules");
    struct doc *paths = doc_put_array(
        arena, doc_put_object(arena, doc_put_object(arena, rules, NULL), "http"), "paths");

    for (struct submitted_port *port = set->ports; port < set->ports + set->port_count; port++) {
        struct doc *entry = doc_put_object(arena, paths, NULL);

        port->path = arena_printf(arena, "/%s/%s", draft->wish->namespace, draft->wish->name);
        if (port > set->ports)
            port->path = arena_printf(arena, "%s.%lld", port->path, (long long)port->outside);
        doc_put_string(arena, entry, "path", port->path);
        doc_put_string(arena, entry, "pathType", "Prefix");

        struct doc *service =
            doc_put_object(arena, doc_put_object(arena, entry, "backend"), "service");

        doc_put_string(arena, service, "name", set->service_name);
        doc_put_int(arena, doc_put_object(arena, service, "port"), "number", port->outside);
    }
}

static bool write_ports(struct draft *draft, struct error *err)
{
    const struct submission *wish = draft->wish;
    struct manifest_set *set = draft->set;
    const struct service_type *type = find_service_type(
        str_or(wish->service_type, wish->notebook ? "portforward" : "clusterip"), err);

    if (!type)
        return false;
    set->ports = ARENA_NEW(draft->arena, struct submitted_port, wish->ports.count + 1);
    for (size_t i = 0; i < wish->ports.count; i++) {
        if (!read_port(draft, wish->ports.items[i], err))
            return false;
    }
    if (wish->notebook && !set->port_count)
        set->ports[set->port_count++] = (struct submitted_port){NOTEBOOK_PORT, NOTEBOOK_PORT};
    if (!set->port_count)
        return !wish->service_type || error_set(err, "--service-type needs a --port");
    for (size_t i = 0; i < set->port_count; i++)
        doc_put_int(draft->arena, draft_add_named(draft, draft->container, "ports", NULL),
                    "containerPort", set->ports[i].inside);
    set->service_type = type->word;
    if (type->type && !write_service(draft, type->type, err))
        return false;
    if (str_equal(type->word, "ingress"))
        write_ingress(draft);
    return true;
}

bool draft_write_network(struct draft *draft, struct error *err)
{
    if (draft->wish->host_network) {
        doc_put_bool(draft->arena, draft->pod_spec, "hostNetwork", true);
        doc_put_string(draft->arena, draft->pod_spec, "dnsPolicy", "ClusterFirstWithHostNet");
    }
    return (!draft->wish->workers || write_host_names(draft, err)) && write_ports(draft, err);
}
