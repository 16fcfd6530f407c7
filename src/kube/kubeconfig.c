#include "kube/kubeconfig.h"

#include "format/documents.h"
#include "format/json.h"
#include "kube/base64.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <curl/curl.h>
#include <errno.h>
#include <unistd.h>

static const char service_account_folder[] = "/var/run/secrets/kubernetes.io/serviceaccount";

/* A file, or a cluster, user or context in one. */
struct entry {
    const struct doc *doc;
    const char *file;
};

struct files {
    struct arena arena;
    VEC(struct entry) loaded; /* the first to define a name wins */
};

static void files_release(struct files *files)
{
    VEC_RELEASE(&files->loaded);
    arena_release(&files->arena);
}

/* An empty string is as good as none. */
static const char *field(const struct doc *doc, const char *path)
{
    return str_or(doc_scalar(doc, path), NULL);
}

static bool is_missing(const char *path)
{
    return access(path, F_OK) != 0 && errno == ENOENT;
}

static bool has_control_character(const char *string)
{
    while (*string && !iscntrl((unsigned char)*string))
        string++;
    return *string != '\0';
}

static const char *resolve_path(struct arena *arena, const char *file, const char *path)
{
    const char *slash = strrchr(file, '/');

    if (*path == '/')
        return arena_strdup(arena, path);
    if (!slash)
        return arena_printf(arena, "./%s", path);
    return arena_printf(arena, "%.*s/%s", (int)(slash - file), file, path);
}

static const char *read_trimmed(struct arena *arena, const char *path, struct error *err)
{
    SCOPED(text) struct text text = {0};

    if (!file_read(path, CREDENTIAL_MAX_BYTES, &text, err))
        return NULL;

    const char *start = text_string(&text), *end = start + text.length;

    while (start < end && isspace((unsigned char)*start))
        start++;
    while (start < end && isspace((unsigned char)end[-1]))
        end--;
    return arena_strndup(arena, start, (size_t)(end - start));
}

bool token_check(const char *token, struct error *err)
{
    if (!*token)
        return error_set(err, "the token is empty");
    if (has_control_character(token))
        return error_set(err, "the token has a newline or another control character in it");
    return true;
}

const char *token_read(struct arena *arena, const char *path, struct error *err)
{
    const char *token = read_trimmed(arena, path, err);

    if (!token || token_check(token, err))
        return token;
    error_wrap(err, "%s", path);
    return NULL;
}

/* Reads the field `<key>-data`, or else the file that `<key>` names, or else nothing. */
static bool load_pem(struct arena *arena, struct entry entry, const char *key, const char **pem,
                     struct error *err)
{
    AUTO_FREE char *data_key = str_printf("%s-data", key);
    const char *data = field(entry.doc, data_key), *path = field(entry.doc, key);
    SCOPED(text) struct text text = {0};

    if (!data && !path)
        return true;
    if (data && !base64_decode(&text, data))
        return error_set(err, "%s is not valid base64", data_key);
    /* A key pasted in place of its path must not be quoted back as a missing file. */
    if (!data && (strstr(path, "-----BEGIN") || str_starts(path, "LS0tLS1CRUdJTi")))
        return error_set(err, "%s must be a path; its content belongs in %s", key, data_key);
    if (!data &&
        !file_read(resolve_path(arena, entry.file, path), CREDENTIAL_MAX_BYTES, &text, err))
        return error_wrap(err, "%s", key);
    if (!strstr(text_string(&text), "-----BEGIN "))
        return error_set(err, "%s is not in PEM form", data ? data_key : key);
    *pem = arena_strdup(arena, text.bytes);
    return true;
}

static void url_free(CURLU **url)
{
    curl_url_cleanup(*url);
}

static const char *url_part(struct arena *arena, CURLU *url, CURLUPart which, unsigned flags)
{
    char *part = NULL;

    curl_url_get(url, which, &part, flags);

    const char *copy = arena_strdup(arena, part);

    curl_free(part);
    return copy;
}

static bool is_loopback(const char *host)
{
    struct in_addr address;

    return str_equal(host, "localhost") || str_equal(host, "[::1]") ||
           (inet_pton(AF_INET, host, &address) == 1 && ntohl(address.s_addr) >> 24 == 127);
}

static const char *bracket_ipv6(struct arena *arena, const char *host)
{
    return strchr(host, ':') && *host != '[' ? arena_printf(arena, "[%s]", host) : host;
}

static const char *whole_url(struct arena *arena, CURLU *url)
{
    const char *whole = url_part(arena, url, CURLUPART_URL, 0);

    return arena_strndup(arena, whole, strlen(whole) - str_ends(whole, "/"));
}

/* URLs are never quoted in errors: they may hold a password. */
static bool set_server(struct kubeconfig *config, const char *server, const char *tls_name,
                       struct error *err)
{
    __attribute__((cleanup(url_free))) CURLU *url = curl_url();
    struct arena *arena = &config->arena;

    if (curl_url_set(url, CURLUPART_URL, server, CURLU_DEFAULT_SCHEME) != CURLUE_OK)
        return error_set(err, "server is not a valid URL");

    const char *scheme = url_part(arena, url, CURLUPART_SCHEME, 0);
    const char *host = url_part(arena, url, CURLUPART_HOST, 0);
    const char *port = url_part(arena, url, CURLUPART_PORT, CURLU_DEFAULT_PORT);

    if (!str_equal(scheme, "https") && !str_equal(scheme, "http"))
        return error_set(err, "server must start with https:// or http://");
    if (url_part(arena, url, CURLUPART_USER, 0) || strpbrk(server, "?#"))
        return error_set(err, "server must not have a user, a password, a query or a fragment");
    config->server = config->base_url = whole_url(arena, url);
    config->loopback = is_loopback(host);
    if (!tls_name || !str_equal(scheme, "https"))
        return true;

    /* libcurl verifies the name in the URL, so the real host moves to where only dialling looks. */
    if (has_control_character(tls_name) ||
        curl_url_set(url, CURLUPART_HOST, bracket_ipv6(arena, tls_name), 0) != CURLUE_OK)
        return error_set(err, "tls-server-name '%s' is not a host name", tls_name);
    config->base_url = whole_url(arena, url);
    config->connect_to = arena_printf(arena, "::%s:%s", host, port);
    VEC_PUSH(&config->headers, arena_printf(arena, "Host: %s:%s", host, port));
    return true;
}

static bool set_proxy(struct kubeconfig *config, const char *proxy, struct error *err)
{
    __attribute__((cleanup(url_free))) CURLU *url = curl_url();
    bool socks = str_starts(proxy, "socks5://");

    if (!socks && !str_starts(proxy, "http://") && !str_starts(proxy, "https://"))
        return error_set(err, "proxy-url must start with http://, https:// or socks5://");
    if (curl_url_set(url, CURLUPART_URL, proxy, CURLU_NON_SUPPORT_SCHEME) != CURLUE_OK)
        return error_set(err, "proxy-url is not a valid URL");
    /* With socks5h the proxy resolves names, as it does for kubectl. */
    config->proxy_url = socks ? arena_printf(&config->arena, "socks5h%s", strchr(proxy, ':'))
                              : arena_strdup(&config->arena, proxy);
    return true;
}

static bool load_cluster(struct kubeconfig *config, struct entry cluster, struct error *err)
{
    const char *server = field(cluster.doc, "server"), *proxy = field(cluster.doc, "proxy-url");

    if (!server)
        return error_set(err, "it has no server");
    if (!set_server(config, server, field(cluster.doc, "tls-server-name"), err) ||
        (proxy && !set_proxy(config, proxy, err)) ||
        !load_pem(&config->arena, cluster, "certificate-authority", &config->authority_pem, err))
        return false;
    config->insecure = doc_bool(cluster.doc, "insecure-skip-tls-verify", false);
    if (config->insecure && config->authority_pem)
        return error_set(err, "insecure-skip-tls-verify cannot go with a certificate authority");
    return true;
}

static bool add_header(struct kubeconfig *config, const char *name, const char *value,
                       struct error *err)
{
    if (!value)
        return true;
    if (has_control_character(value))
        return error_set(err, "cannot impersonate '%s': it has a control character in it", value);
    VEC_PUSH(&config->headers, arena_printf(&config->arena, "%s: %s", name, value));
    return true;
}

static bool add_headers(struct kubeconfig *config, const char *name, const struct doc *values,
                        struct error *err)
{
    DOC_EACH(value, values) {
        if (!add_header(config, name, field(value, ""), err))
            return false;
    }
    return true;
}

static bool load_impersonation(struct kubeconfig *config, const struct doc *user, struct error *err)
{
    const struct doc *groups = doc_get(user, "as-groups"), *extras = doc_get(user, "as-user-extra");

    if (!field(user, "as") && (field(user, "as-uid") || doc_first(groups) || doc_first(extras)))
        return error_set(err, "as-uid, as-groups and as-user-extra need a user name in 'as'");
    DOC_EACH(extra, doc_is(extras, DOC_OBJECT) ? extras : NULL) {
        SCOPED(text) struct text name = {0};

        text_add(&name, "Impersonate-Extra-");
        kube_add_escaped(&name, extra->key);
        if (!add_headers(config, name.bytes, extra, err))
            return false;
    }
    return add_header(config, "Impersonate-User", field(user, "as"), err) &&
           add_header(config, "Impersonate-Uid", field(user, "as-uid"), err) &&
           add_headers(config, "Impersonate-Group", groups, err);
}

static void describe_cluster(struct kubeconfig *config, const struct doc *cluster, struct doc *out)
{
    const struct doc *extension =
        doc_find(doc_get(cluster, "extensions"), "name", "client.authentication.k8s.io/exec");
    struct arena *arena = &config->arena;
    SCOPED(text) struct text authority = {0};

    base64_encode(&authority, str_or(config->authority_pem, ""));
    doc_put_string(arena, out, "server", config->server);
    doc_put_string(arena, out, "tls-server-name", field(cluster, "tls-server-name"));
    doc_put_string(arena, out, "proxy-url", field(cluster, "proxy-url"));
    doc_put_string(arena, out, "certificate-authority-data", arena_strdup(arena, authority.bytes));
    if (config->insecure)
        doc_put_bool(arena, out, "insecure-skip-tls-verify", true);
    if (doc_get(extension, "extension"))
        doc_set(out, "config", doc_copy(arena, doc_get(extension, "extension")));
}

/* The variable that tells a plugin what is asked of it. `cluster` is NULL unless it wants that. */
static const char *exec_info(struct kubeconfig *config, const struct doc *cluster)
{
    struct arena *arena = &config->arena;
    struct doc *info = doc_new(arena, DOC_OBJECT, NULL),
               *spec = doc_put_object(arena, info, "spec");
    SCOPED(text) struct text json = {0};

    doc_put_string(arena, info, "apiVersion", config->exec.api_version);
    doc_put_string(arena, info, "kind", "ExecCredential");
    doc_put_bool(arena, spec, "interactive", false);
    if (cluster)
        describe_cluster(config, cluster, doc_put_object(arena, spec, "cluster"));
    json_write(&json, info);
    return arena_printf(arena, "KUBERNETES_EXEC_INFO=%s", json.bytes);
}

static bool load_exec(struct kubeconfig *config, struct entry plugin, const struct doc *cluster,
                      struct error *err)
{
    const char *command = field(plugin.doc, "command"), *version = field(plugin.doc, "apiVersion");
    struct exec_config *exec = &config->exec;
    struct arena *arena = &config->arena;

    if (!command)
        return error_set(err, "exec has no command");
    if (!str_equal(version, "client.authentication.k8s.io/v1") &&
        !str_equal(version, "client.authentication.k8s.io/v1beta1"))
        return error_set(err,
                         "exec apiVersion must be client.authentication.k8s.io/v1 or v1beta1, "
                         "not '%s'",
                         str_or(version, ""));
    if (str_equal(field(plugin.doc, "interactiveMode"), "Always"))
        return error_set(err, "exec has interactiveMode Always, but allot gives it no terminal");
    exec->command = strchr(command, '/') ? resolve_path(arena, plugin.file, command)
                                         : arena_strdup(arena, command);
    exec->api_version = arena_strdup(arena, version);
    exec->install_hint = arena_strdup(arena, field(plugin.doc, "installHint"));
    DOC_EACH(argument, doc_get(plugin.doc, "args"))
        VEC_PUSH(&exec->arguments, arena_strdup(arena, str_or(field(argument, ""), "")));
    DOC_EACH(variable, doc_get(plugin.doc, "env")) {
        if (!field(variable, "name"))
            return error_set(err, "exec has an env entry without a name");
        VEC_PUSH(&exec->variables, arena_printf(arena, "%s=%s", field(variable, "name"),
                                                str_or(field(variable, "value"), "")));
    }
    VEC_PUSH(&exec->variables,
             exec_info(config, doc_bool(plugin.doc, "provideClusterInfo", false) ? cluster : NULL));
    return true;
}

static bool load_token(struct kubeconfig *config, struct entry user, struct error *err)
{
    const char *token = field(user.doc, "token"), *path = field(user.doc, "tokenFile");

    if (path) {
        config->token_path = resolve_path(&config->arena, user.file, path);
        config->token = token_read(&config->arena, config->token_path, err);
        if (config->token)
            return true;
        if (!token)
            return error_wrap(err, "tokenFile");
    }
    config->token = arena_strdup(&config->arena, token);
    return !token || token_check(token, err);
}

static bool load_credentials(struct kubeconfig *config, struct entry user,
                             const struct doc *cluster, struct error *err)
{
    struct entry plugin = {doc_get(user.doc, "exec"), user.file};

    if (doc_get(user.doc, "auth-provider"))
        return error_set(err, "auth-provider '%s' is not supported; use an exec plugin",
                         str_or(field(user.doc, "auth-provider.name"), ""));
    if (!load_token(config, user, err) ||
        !load_pem(&config->arena, user, "client-certificate", &config->certificate_pem, err) ||
        !load_pem(&config->arena, user, "client-key", &config->key_pem, err))
        return false;
    if (!config->certificate_pem != !config->key_pem)
        return error_set(err, "client-certificate and client-key must be given together");
    if (config->token || config->certificate_pem)
        return true;
    if (plugin.doc)
        return load_exec(config, plugin, cluster, err);
    if (field(user.doc, "username") || field(user.doc, "password"))
        return error_set(err, "username and password are not supported; use a token");
    return true;
}

static bool load_user(struct kubeconfig *config, struct entry user, const struct doc *cluster,
                      struct error *err)
{
    /* Like kubectl, send no credential in the clear. */
    bool encrypted = str_starts(config->server, "https://");

    return (!encrypted || load_credentials(config, user, cluster, err)) &&
           load_impersonation(config, user.doc, err);
}

/* `kind` is "cluster", "user" or "context". */
static bool find_entry(const struct files *files, const char *kind, const char *name,
                       struct entry *entry, struct error *err)
{
    AUTO_FREE char *section = str_printf("%ss", kind);

    VEC_EACH(file, &files->loaded) {
        DOC_EACH(named, doc_get(file->doc, section)) {
            if (str_equal(field(named, "name"), name)) {
                *entry = (struct entry){doc_get(named, kind), file->file};
                return true;
            }
        }
    }
    return error_set(err, "there is no %s named '%s'", kind, name);
}

static bool load_context(struct kubeconfig *config, const struct files *files, const char *name,
                         struct error *err)
{
    struct entry context, cluster, user;

    VEC_EACH(file, &files->loaded)
        name = str_or(name, field(file->doc, "current-context"));
    if (!name)
        return error_set(err, "there is no current-context, and no context was named");
    if (!find_entry(files, "context", name, &context, err))
        return false;

    const char *cluster_name = field(context.doc, "cluster"),
               *user_name = field(context.doc, "user");

    config->context = arena_strdup(&config->arena, name);
    config->context_namespace = arena_strdup(&config->arena, field(context.doc, "namespace"));
    if (!cluster_name)
        return error_set(err, "context '%s' names no cluster", name);
    if (!find_entry(files, "cluster", cluster_name, &cluster, err) ||
        (user_name && !find_entry(files, "user", user_name, &user, err)))
        return error_wrap(err, "context '%s'", name);
    if (!load_cluster(config, cluster, err))
        return error_wrap(err, "cluster '%s'", cluster_name);
    if (user_name && !load_user(config, user, cluster.doc, err))
        return error_wrap(err, "user '%s'", user_name);
    return true;
}

static bool files_add(struct files *files, const char *path, struct error *err)
{
    const struct doc *documents = documents_load(&files->arena, path, err);
    const struct doc *root = doc_first(documents);

    if (!documents)
        return false;
    if (root && !doc_is(root, DOC_OBJECT))
        return error_set(err, "%s is not a kubeconfig: it holds %s", path, doc_type_name(root));
    VEC_PUSH(&files->loaded, (struct entry){root, path});
    return true;
}

static bool files_add_list(struct files *files, const char *list, struct error *err)
{
    char *rest = arena_strdup(&files->arena, list);

    for (const char *path; (path = strsep(&rest, ":"));) {
        if (!is_missing(path) && !files_add(files, path, err))
            return false;
    }
    return files->loaded.count || error_set(err, "no file in KUBECONFIG exists: %s", list);
}

static bool load_files(struct kubeconfig *config, const char *paths, bool is_list,
                       const char *context, struct error *err)
{
    SCOPED(files) struct files files = {0};

    if (!(is_list ? files_add_list : files_add)(&files, paths, err))
        return false;
    return load_context(config, &files, context, err) || error_wrap(err, "kubeconfig %s", paths);
}

static bool load_service_account(struct kubeconfig *config, const char *host, const char *port,
                                 struct error *err)
{
    struct arena *arena = &config->arena;
    const char *server = arena_printf(arena, "https://%s:%s", bracket_ipv6(arena, host), port);

    if (!set_server(config, server, NULL, err))
        return error_wrap(err, "KUBERNETES_SERVICE_HOST and KUBERNETES_SERVICE_PORT");
    config->token = token_read(arena, config->token_path, err);
    if (!config->token)
        return false;
    config->authority_pem =
        read_trimmed(arena, resolve_path(arena, config->token_path, "ca.crt"), err);
    if (!config->authority_pem)
        return false;
    config->own_namespace =
        read_trimmed(arena, resolve_path(arena, config->token_path, "namespace"), err);
    return config->own_namespace != NULL;
}

static const char *environment(const char *name)
{
    return str_or(getenv(name), NULL);
}

bool kubeconfig_load(struct kubeconfig *config, const struct kube_options *options,
                     struct error *err)
{
    if (!str_empty(options->kubeconfig))
        return load_files(config, options->kubeconfig, false, options->context, err);
    if (environment("KUBECONFIG"))
        return load_files(config, environment("KUBECONFIG"), true, options->context, err);

    const char *host = environment("KUBERNETES_SERVICE_HOST"), *home = environment("HOME");
    const char *port = environment("KUBERNETES_SERVICE_PORT");
    const char *folder = str_or(getenv("ALLOT_SERVICE_ACCOUNT_DIR"), service_account_folder);
    const char *token_path = arena_printf(&config->arena, "%s/token", folder);
    const char *home_path = arena_printf(&config->arena, "%s/.kube/config", str_or(home, ""));
    bool at_home = home && !is_missing(home_path);

    /* Every pod has the variables, even one without a token; and only a file has contexts. */
    if (host && port && str_empty(options->context) && !(at_home && is_missing(token_path))) {
        config->token_path = token_path;
        return load_service_account(config, host, port, err) ||
               error_wrap(err, "cannot use the pod's service account");
    }
    if (!at_home)
        return error_set(err, "found no kubeconfig: none was named, KUBECONFIG is not set and "
                              "~/.kube/config does not exist");
    return load_files(config, home_path, false, options->context, err);
}

void kubeconfig_release(struct kubeconfig *config)
{
    VEC_RELEASE(&config->exec.arguments);
    VEC_RELEASE(&config->exec.variables);
    VEC_RELEASE(&config->headers);
    arena_release(&config->arena);
}
