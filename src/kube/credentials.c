#include "kube/credentials.h"

#define TOKEN_FILE_PERIOD_MS MINUTE_MS
#define PLUGIN_TIME_LIMIT_MS MINUTE_MS
/* Runs are rare and short, and polling sees an exit without a signal handler or a pidfd. */
#define PLUGIN_POLL_MS 10
/* Between runs, so that a plugin whose credentials are useless is not run for every request. */
#define PLUGIN_REST_MS SECOND_MS

static void adopt(struct credentials *credentials, const char *token, const char *certificate_pem,
                  const char *key_pem)
{
    xstrset(&credentials->token, token);
    xstrset(&credentials->certificate_pem, certificate_pem);
    xstrset(&credentials->key_pem, key_pem);
    credentials->generation++;
}

/* A file that cannot be read may be in the middle of its rotation: the old token stays. */
static void reread_token(struct credentials *credentials)
{
    SCOPED(arena) struct arena arena = {0};
    struct error ignored;
    const char *token = token_read(&arena, credentials->config->token_path, &ignored);

    if (token && !str_equal(token, credentials->token))
        adopt(credentials, token, credentials->certificate_pem, credentials->key_pem);
    credentials->stale_at_ms = reactor_now_ms(credentials->reactor) + TOKEN_FILE_PERIOD_MS;
}

static enum exec_progress advance_plugin(struct credentials *credentials, struct error *err)
{
    const struct exec_config *config = &credentials->config->exec;
    int64_t now_ms = reactor_now_ms(credentials->reactor);
    SCOPED(arena) struct arena arena = {0};
    struct exec_credential fresh;

    if (!credentials->plugin.pid) {
        credentials->run_deadline_ms = now_ms + PLUGIN_TIME_LIMIT_MS;
        return exec_plugin_start(&credentials->plugin, config, err) ? EXEC_RUNNING : EXEC_FAILED;
    }

    enum exec_progress progress =
        exec_plugin_poll(&credentials->plugin, config, &arena, &fresh, err);

    if (progress == EXEC_RUNNING && now_ms >= credentials->run_deadline_ms) {
        error_set(err, "it did not finish within %d s", (int)(PLUGIN_TIME_LIMIT_MS / SECOND_MS));
        return EXEC_FAILED;
    }
    if (progress == EXEC_SUCCEEDED) {
        adopt(credentials, fresh.token, fresh.certificate_pem, fresh.key_pem);
        /* One that is born expired is still tried: the two clocks may disagree. */
        credentials->stale_at_ms = fresh.lifetime_ms == NEVER
                                       ? NEVER
                                       : now_ms + GREATER(fresh.lifetime_ms, PLUGIN_REST_MS);
    }
    return progress;
}

static void on_plugin_timer(struct timer *timer)
{
    struct credentials *credentials = CONTAINER_OF(timer, struct credentials, timer);
    struct error err;
    enum exec_progress progress = advance_plugin(credentials, &err);

    if (progress == EXEC_RUNNING) {
        reactor_schedule(credentials->reactor, timer, PLUGIN_POLL_MS);
        return;
    }
    exec_plugin_stop(&credentials->plugin);
    credentials->next_run_ms = reactor_now_ms(credentials->reactor) + PLUGIN_REST_MS;
    if (progress == EXEC_FAILED)
        error_wrap(&err, "exec plugin '%s'", credentials->config->exec.command);
    credentials->settled(credentials, progress == EXEC_FAILED ? &err : NULL);
}

void credentials_init(struct credentials *credentials, const struct kubeconfig *config,
                      struct reactor *reactor, credentials_settled_fn settled)
{
    *credentials = (struct credentials){
        .config = config,
        .reactor = reactor,
        .settled = settled,
        .timer.fire = on_plugin_timer,
    };
    adopt(credentials, config->token, config->certificate_pem, config->key_pem);
    if (config->token_path)
        credentials->stale_at_ms = reactor_now_ms(reactor) + TOKEN_FILE_PERIOD_MS;
    else if (!config->exec.command)
        credentials->stale_at_ms = NEVER;
}

void credentials_release(struct credentials *credentials)
{
    reactor_cancel(credentials->reactor, &credentials->timer);
    exec_plugin_stop(&credentials->plugin);
    adopt(credentials, NULL, NULL, NULL);
}

bool credentials_prepare(struct credentials *credentials)
{
    int64_t now_ms = reactor_now_ms(credentials->reactor);

    if (now_ms < credentials->stale_at_ms)
        return true;
    if (credentials->config->token_path) {
        reread_token(credentials);
        return true;
    }
    if (!timer_is_scheduled(&credentials->timer))
        reactor_schedule(credentials->reactor, &credentials->timer,
                         GREATER(credentials->next_run_ms - now_ms, 0));
    return false;
}

bool credentials_refused(struct credentials *credentials, uint64_t generation)
{
    if (generation != credentials->generation)
        return true;
    if (credentials->config->exec.command) {
        credentials->stale_at_ms = 0;
        return true;
    }
    if (credentials->config->token_path)
        reread_token(credentials);
    return generation != credentials->generation;
}
