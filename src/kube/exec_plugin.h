/* exec_plugin.h - one run of a credential plugin, without a shell and without blocking.
 *
 * The plugin gets no input and shares allot's standard error, where it may ask the user to log in.
 * What it prints on standard output is never quoted. */
#pragma once

#include "base/text.h"
#include "kube/kubeconfig.h"

#include <sys/types.h>

/* Zeroed while no plugin runs. */
struct exec_plugin {
    pid_t pid;
    int pipe;
    struct text output;
};

struct exec_credential {
    const char *token, *certificate_pem, *key_pem; /* a token, a pair, or both */
    int64_t lifetime_ms;                           /* from now; may be NEVER, or negative */
};

enum exec_progress {
    EXEC_RUNNING,
    EXEC_SUCCEEDED,
    EXEC_FAILED
};

bool exec_plugin_start(struct exec_plugin *plugin, const struct exec_config *config,
                       struct error *err);
/* Collects what the plugin has printed so far. On success `credential` points into `arena`. */
enum exec_progress exec_plugin_poll(struct exec_plugin *plugin, const struct exec_config *config,
                                    struct arena *arena, struct exec_credential *credential,
                                    struct error *err);
/* Ends every run, however it went. Kills a plugin that is still running, and its children. */
void exec_plugin_stop(struct exec_plugin *plugin);

/* Reads what a plugin printed. */
bool exec_credential_parse(const struct text *output, const char *api_version, struct arena *arena,
                           struct exec_credential *credential, struct error *err);
