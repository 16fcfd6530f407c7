/* kubeconfig.h - which server to talk to, and as whom: from kubeconfig files, read as kubectl reads
 * them, or from the pod's service account. A loaded one never changes. Absent strings are NULL. */
#pragma once

#include "base/vec.h"
#include "kube/kube.h"

enum {
    CREDENTIAL_MAX_BYTES = 1 << 20
};

struct exec_config {
    const char *command; /* NULL: there is no plugin */
    const char *api_version, *install_hint;
    VEC(const char *) arguments; /* after the command */
    VEC(const char *) variables; /* as NAME=value, KUBERNETES_EXEC_INFO among them */
};

struct kubeconfig {
    struct arena arena;

    const char *server;     /* as the user would recognise it */
    const char *base_url;   /* what paths are added to; its host is the name that TLS verifies */
    const char *connect_to; /* where that is not the host to dial: as CURLOPT_CONNECT_TO wants it */
    const char *proxy_url;
    bool loopback, insecure;
    const char *authority_pem; /* NULL: the system's roots */

    const char *certificate_pem, *key_pem;
    const char *token, *token_path; /* `token` is what the file first held, if there is one */
    struct exec_config exec;
    VEC(const char *) headers; /* whole lines for every request, such as those that impersonate */

    const char *own_namespace;
    const char *context, *context_namespace; /* as the files name them */
};

/* Fills a zeroed `config`, which is to be released even if this fails. */
bool kubeconfig_load(struct kubeconfig *config, const struct kube_options *options,
                     struct error *err);
void kubeconfig_release(struct kubeconfig *config);

/* Fails for a token that could not stand in a header. */
bool token_check(const char *token, struct error *err);
/* The checked token in a file, less the white space around it, or NULL. */
const char *token_read(struct arena *arena, const char *path, struct error *err);
