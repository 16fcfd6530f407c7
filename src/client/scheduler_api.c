#include "client/scheduler_api.h"

#include "format/json.h"
#include "kube/kubeconfig.h"

#include <curl/curl.h>

enum {
    MOST_ANSWER_BYTES = 256 << 20,
    CONNECT_SECONDS = 10,
    ANSWER_SECONDS = 300
};

static bool take_bytes(void *body, const char *bytes, size_t length)
{
    text_add_bytes(body, bytes, length);
    return ((struct text *)body)->length <= MOST_ANSWER_BYTES;
}

static struct doc *read_answer(struct arena *arena, const struct text *body, struct error *err)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();

    return json_read(reader, arena, text_string(body), body->length, err);
}

/* The proxy finds a port only by its name or number. "http" is tried if the Service may not be
 * read, and "" is one that has no name. NULL if there is no such Service. */
static const char *find_port(struct client *client, const char *namespace, const char *service,
                             struct error *err)
{
    struct call call = {VERB_GET, &service_kind, namespace, service};
    const struct doc *ports = doc_at(client_call(client, &call, err), "spec.ports");

    if (call.status == 404)
        error_write(err, false,
                    "there is no Service '%.64s' in namespace '%.64s'; name the scheduler's with "
                    "--service and --system-namespace, or give --server URL or --ledger PATH",
                    service, namespace);
    if (!call.object)
        return call.status == 403 ? "http" : NULL;
    if (doc_find(ports, "name", "http"))
        return "http";
    DOC_EACH(port, ports) {
        if (doc_int(port, "port", 0) == 8080 || doc_int(port, "targetPort", 0) == 8080)
            return str_or(doc_string(port, "name"), "");
    }
    return str_or(doc_string(doc_first(ports), "name"), "");
}

struct doc *scheduler_get_by_service(struct client *client, const char *namespace,
                                     const char *service, const char *path, struct error *err)
{
    const char *name = arena_strndup(&client->arena, service, strcspn(service, ":"));
    const char *port =
        strchr(service, ':') ? strchr(service, ':') + 1 : find_port(client, namespace, name, err);
    SCOPED(text) struct text url = {0}, body = {0};
    struct kube_message outcome = {0};

    if (!port)
        return NULL;
    text_add(&url, "/api/v1/namespaces/");
    kube_add_escaped(&url, namespace);
    text_add(&url, "/services/");
    kube_add_escaped(&url, name);
    text_add(&url, *port ? ":" : "");
    kube_add_escaped(&url, port);
    text_printf(&url, "/proxy%s", path);

    struct doc *answer = NULL;

    if (kube_stream(client->kube, url.bytes, take_bytes, &body, &outcome))
        answer = read_answer(&client->arena, &body, err);
    else
        error_write(err, false, "%s", str_or(outcome.problem, "it gave no reason"));
    if (!answer)
        error_write(err, true, "no answer from Service '%.64s' in namespace '%.64s'", name,
                    namespace);
    arena_release(&outcome.arena);
    return answer;
}

static size_t on_bytes(char *bytes, size_t size, size_t count, void *body)
{
    return take_bytes(body, bytes, size * count) ? size * count : 0;
}

/* Returns the HTTP status, or 0. */
static long fetch(const char *url, const char *token, struct text *body, struct error *err)
{
    CURL *handle = curl_easy_init();
    long status = 0;

    if (!handle)
        abort();
    curl_easy_setopt(handle, CURLOPT_URL, url);
    /* A proxy of the environment could not reach a forwarded port, and would see the token. */
    curl_easy_setopt(handle, CURLOPT_PROXY, "");
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)CONNECT_SECONDS);
    curl_easy_setopt(handle, CURLOPT_TIMEOUT, (long)ANSWER_SECONDS);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, on_bytes);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, body);
    if (token) {
        curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
        curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, token);
    }

    CURLcode code = curl_easy_perform(handle);

    if (code == CURLE_OK)
        curl_easy_getinfo(handle, CURLINFO_RESPONSE_CODE, &status);
    else
        error_write(err, false, "%s", curl_easy_strerror(code));
    curl_easy_cleanup(handle);
    return status;
}

struct doc *scheduler_get_by_url(struct arena *arena, const char *url, const char *token,
                                 const char *path, struct error *err)
{
    SCOPED(text) struct text body = {0};
    int length = (int)strlen(url) - str_ends(url, "/");

    if (token && !token_check(token, err))
        return NULL;

    long status = fetch(arena_printf(arena, "%.*s%s", length, url, path), token, &body, err);
    struct doc *answer = status ? read_answer(arena, &body, err) : NULL;

    if (status == 200 && answer)
        return answer;
    if (status) {
        error_write(err, false, "status %ld: %s%s", status,
                    str_or(doc_string(answer, "error"), "that is not allot's API"),
                    status == 401 && !token ? "; give one with --token or $ALLOT_TOKEN" : "");
    }
    error_write(err, true, "no answer from the scheduler at %.200s", url);
    return NULL;
}
