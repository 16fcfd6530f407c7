#include "kube/exec_plugin.h"

#include "base/duration.h"
#include "base/timestamp.h"
#include "format/json.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

/* Whether a configured variable from index `from` on has the same name as `variable`. */
static bool is_overridden(const struct exec_config *config, size_t from, const char *variable)
{
    for (size_t i = from; i < config->variables.count; i++) {
        if (strncmp(config->variables.items[i], variable, strcspn(variable, "=") + 1) == 0)
            return true;
    }
    return false;
}

/* The caller frees the array, but not the strings. */
static char **make_environment(const struct exec_config *config)
{
    VEC(char *) all = {0};

    for (char **variable = environ; *variable; variable++) {
        if (!is_overridden(config, 0, *variable))
            VEC_PUSH(&all, *variable);
    }
    for (size_t i = 0; i < config->variables.count; i++) {
        if (!is_overridden(config, i + 1, config->variables.items[i]))
            VEC_PUSH(&all, (char *)config->variables.items[i]);
    }
    VEC_PUSH(&all, NULL);
    return all.items;
}

/* Returns 0 or an errno value. */
static int spawn(pid_t *pid, const struct exec_config *config, int output)
{
    AUTO_FREE char **variables = make_environment(config);
    AUTO_FREE char **arguments = xcalloc(config->arguments.count + 2, sizeof(*arguments));
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;

    arguments[0] = (char *)config->command;
    for (size_t i = 0; i < config->arguments.count; i++)
        arguments[i + 1] = (char *)config->arguments.items[i];

    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    /* libcurl does not mark its sockets close-on-exec, and some have authenticated. */
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);

    /* It must not inherit this thread's blocked signals, and gets a group that can be killed. */
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);

    int code = posix_spawnp(pid, config->command, &actions, &attributes, arguments, variables);

    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return code;
}

bool exec_plugin_start(struct exec_plugin *plugin, const struct exec_config *config,
                       struct error *err)
{
    int ends[2];
    pid_t pid;

    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_set(err, "cannot create a pipe: %s", strerror(errno));

    int code = spawn(&pid, config, ends[1]);

    close(ends[1]);
    if (code) {
        close(ends[0]);
        if (code == ENOENT && config->install_hint)
            return error_set(err, "it is not installed: %s", config->install_hint);
        return error_set(err, "cannot run it: %s", strerror(code));
    }
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    *plugin = (struct exec_plugin){.pid = pid, .pipe = ends[0]};
    return true;
}

static bool read_output(struct exec_plugin *plugin, struct error *err)
{
    char block[4096];

    for (ssize_t length; (length = read(plugin->pipe, block, sizeof(block))) > 0;) {
        text_add_bytes(&plugin->output, block, (size_t)length);
        if (plugin->output.length > CREDENTIAL_MAX_BYTES)
            return error_set(err, "it printed more than %d MiB", CREDENTIAL_MAX_BYTES >> 20);
    }
    return true;
}

static bool check_exit(int status, struct error *err)
{
    if (WIFSIGNALED(status))
        return error_set(err, "it was killed by signal %d", WTERMSIG(status));
    return !WEXITSTATUS(status) || error_set(err, "it exited with status %d", WEXITSTATUS(status));
}

static bool parse_lifetime(const char *expiry, int64_t *lifetime_ms, struct error *err)
{
    struct timespec now;
    int64_t expiry_ns;

    *lifetime_ms = NEVER;
    if (!expiry)
        return true;
    if (!timestamp_parse(expiry, &expiry_ns))
        return error_set(err, "its expirationTimestamp is not an RFC 3339 time");
    clock_gettime(CLOCK_REALTIME, &now);
    *lifetime_ms = (expiry_ns - now.tv_nsec) / MS_NS - now.tv_sec * SECOND_MS;
    return true;
}

bool exec_credential_parse(const struct text *output, const char *api_version, struct arena *arena,
                           struct exec_credential *credential, struct error *err)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    const struct doc *doc = json_read(reader, arena, text_string(output), output->length, err);

    if (!str_equal(doc_string(doc, "kind"), "ExecCredential"))
        return error_set(err, "it did not print an ExecCredential in JSON");
    if (!str_equal(doc_string(doc, "apiVersion"), api_version))
        return error_set(err, "its ExecCredential is not of apiVersion %s", api_version);
    *credential = (struct exec_credential){
        .token = str_or(doc_string(doc, "status.token"), NULL),
        .certificate_pem = str_or(doc_string(doc, "status.clientCertificateData"), NULL),
        .key_pem = str_or(doc_string(doc, "status.clientKeyData"), NULL),
    };
    if (!credential->certificate_pem != !credential->key_pem)
        return error_set(err, "clientCertificateData and clientKeyData must be given together");
    if (!credential->token && !credential->certificate_pem)
        return error_set(err, "it gave neither a token nor a certificate");
    if (credential->token && !token_check(credential->token, err))
        return false;
    return parse_lifetime(doc_string(doc, "status.expirationTimestamp"), &credential->lifetime_ms,
                          err);
}

static void forget_process(struct exec_plugin *plugin)
{
    close(plugin->pipe);
    plugin->pid = plugin->pipe = 0;
}

enum exec_progress exec_plugin_poll(struct exec_plugin *plugin, const struct exec_config *config,
                                    struct arena *arena, struct exec_credential *credential,
                                    struct error *err)
{
    /* The run ends with the process, not the pipe, which a browser that it started may hold. */
    int status = 0;
    bool exited = waitpid(plugin->pid, &status, WNOHANG) != 0;
    bool ok = read_output(plugin, err);

    if (!exited)
        return ok ? EXEC_RUNNING : EXEC_FAILED;
    forget_process(plugin);
    ok = ok && check_exit(status, err) &&
         exec_credential_parse(&plugin->output, config->api_version, arena, credential, err);
    return ok ? EXEC_SUCCEEDED : EXEC_FAILED;
}

void exec_plugin_stop(struct exec_plugin *plugin)
{
    if (plugin->pid) {
        kill(-plugin->pid, SIGKILL);
        kill(plugin->pid, SIGKILL); /* in case it has left its group */
        waitpid(plugin->pid, NULL, 0);
        forget_process(plugin);
    }
    text_release(&plugin->output);
}
