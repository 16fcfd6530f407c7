/* What the API client reads: a kubeconfig, a plugin's credential, pages of a list, a watch stream,
 * a refusal and the webhook's Secret. The linker puts the stand-ins below in place of files and
 * transfers, so whatever an input names, nothing is opened, run or dialled. */
#include "harness.h"

#include "control/keyring.h"
#include "kube/exec_plugin.h"
#include "kube/follower.h"

#define STANDS_IN_FOR(name) __asm__("__wrap_" #name)

bool read_canned_file(const char *path, size_t max_bytes, struct text *out, struct error *err)
    STANDS_IN_FOR(file_read);
void init_transfer(struct transfer *transfer, struct transport *transport)
    STANDS_IN_FOR(transfer_init);
void start_transfer(struct transfer *transfer, const struct transfer_request *request)
    STANDS_IN_FOR(transfer_start);
void release_transfer(struct transfer *transfer) STANDS_IN_FOR(transfer_release);

static struct transfer *started;

bool read_canned_file(const char *path, size_t max_bytes, struct text *out, struct error *err)
{
    (void)max_bytes;
    text_add(out, str_ends(path, ".pem") ? "-----BEGIN CERTIFICATE-----\n" : " token\n");
    return !str_ends(path, "missing") || error_set(err, "there is no such file");
}

void init_transfer(struct transfer *transfer, struct transport *transport)
{
    *transfer = (struct transfer){.transport = transport};
}

void start_transfer(struct transfer *transfer, const struct transfer_request *request)
{
    REQUIRE(!strpbrk(request->path, " \r\n#"));
    transfer->request = *request;
    started = transfer;
}

void release_transfer(struct transfer *transfer)
{
    text_release(&transfer->body);
    started = NULL;
}

static void read_kubeconfig(const char *bytes, size_t length)
{
    SCOPED(kubeconfig) struct kubeconfig config = {0};
    struct error err;

    if (!kubeconfig_load(&config, &(struct kube_options){fuzz_file(bytes, length)}, &err))
        return;
    REQUIRE(!config.token || !strpbrk(config.token, "\r\n"));
    VEC_EACH(header, &config.headers)
        REQUIRE(!strpbrk(*header, "\r\n"));
}

/* The first line answers the list, and so do more while it has pages. The rest is the watch. */
static void answer(const char *bytes, size_t length, size_t piece)
{
    const char *end = bytes + length;

    while (started && !started->request.stream && bytes < end) {
        struct transfer *transfer = STEAL(started);
        const char *newline = memchr(bytes, '\n', (size_t)(end - bytes));
        const char *next = newline ? newline + 1 : end;

        text_add_bytes(&transfer->body, bytes, (size_t)(next - bytes));
        transfer->request.done(transfer, &(struct outcome){.status = 200});
        bytes = next;
    }
    if (!started || !started->request.stream)
        return;
    while (bytes < end &&
           started->request.stream(started, bytes, LESSER(piece, (size_t)(end - bytes))))
        bytes += LESSER(piece, (size_t)(end - bytes));
    started->request.done(started, &(struct outcome){.status = 200});
}

/* A digest of the messages that come of it. */
static uint64_t follow(struct json_reader *reader, const char *bytes, size_t length, size_t piece)
{
    SCOPED(reactor) struct reactor reactor = {0};
    SCOPED(outbox) struct outbox outbox = {0};
    struct transport transport = {.http.reactor = &reactor, .reader = reader};
    SCOPED(followers) struct followers followers = {&transport, &outbox};
    struct list added = {0};
    struct error err;
    uint64_t digest = 0;
    bool relieved;

    REQUIRE(reactor_init(&reactor, 1, &err) && outbox_init(&outbox, &err));
    list_add(&added, follower_new(&(struct kube_source){.paths = {"/api/v1/pods"}}));
    followers_add_take(&followers, &added);
    answer(bytes, length, piece);
    outbox_flush(&outbox);
    for (struct kube_message *message; (message = outbox_receive(&outbox, &relieved));
         kube_message_free(message))
        digest =
            digest * 31 + message->type + (message->object ? doc_hash(message->object, NULL) : 0);
    return digest;
}

void fuzz_one(const char *bytes, size_t length)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text output = {0};
    SCOPED(keyring) struct keyring keyring = {0};
    struct error err;
    const struct doc *object = json_read(reader, &arena, bytes, length, &err);
    bool stored;

    read_kubeconfig(bytes, length);
    /* Where the network cuts a stream must not matter. */
    REQUIRE(follow(reader, bytes, length, length) ==
            follow(reader, bytes, length, 1 + length % 13));
    text_add_bytes(&output, bytes, length);
    exec_credential_parse(&output, "client.authentication.k8s.io/v1", &arena,
                          &(struct exec_credential){0}, &err);
    outcome_read_status(&(struct outcome){0}, object);
    keyring_read(&keyring, object, "localhost", &stored, &err);
}
