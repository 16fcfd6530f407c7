/* kube-probe - drives the API client for the tests, in JSON lines.
 *
 * Usage: kube-probe OPTIONS, where OPTIONS is a JSON object of kube_options. It prints OPEN or
 * ERROR, then obeys the commands on standard input and prints each message, until the input ends.
 * Commands and messages carry a `tag`, which is any string. */
#include "format/json.h"
#include "kube/kube.h"

#include <poll.h>
#include <stdio.h>
#include <unistd.h>

struct probe {
    struct kube *kube;
    struct json_reader *reader;
    struct arena tags;
    struct text input;
    bool paused; /* plays a receiver that is busy with something else */
};

static void print_line(const struct doc *doc)
{
    SCOPED(text) struct text line = {0};

    json_write(&line, doc);
    puts(line.bytes);
}

static void print_note(const char *type, const char *text, const char *own_namespace)
{
    SCOPED(arena) struct arena arena = {0};
    struct doc *note = doc_new(&arena, DOC_OBJECT, NULL);

    doc_put_string(&arena, note, "type", type);
    doc_put_string(&arena, note, "text", text);
    doc_put_string(&arena, note, "namespace", own_namespace);
    print_line(note);
}

static void print_message(struct kube_message *message)
{
    static const char *const names[] = {
        [KUBE_LIST_BEGIN] = "BEGIN", [KUBE_LIST_PAGE] = "PAGE",      [KUBE_LIST_END] = "END",
        [KUBE_PUT] = "PUT",          [KUBE_DELETE] = "DELETE",       [KUBE_FAILED] = "FAILED",
        [KUBE_REPLY] = "REPLY",      [KUBE_RECOVERED] = "RECOVERED", [KUBE_RELISTING] = "RELISTING",
        [KUBE_LEASE] = "LEASE",      [KUBE_LEASE_END] = "LEASE_END",
    };
    struct arena *arena = &message->arena;
    struct doc *out = doc_new(arena, DOC_OBJECT, NULL);

    doc_put_string(arena, out, "type", names[message->type]);
    doc_put_string(arena, out, "tag", message->tag);
    doc_put_int(arena, out, "status", message->status);
    doc_put_int(arena, out, "term", (int64_t)message->term);
    doc_put_string(arena, out, "problem", message->problem);
    doc_put_string(arena, out, "reason", message->reason);
    if (message->object)
        doc_set(out, "object", doc_copy(arena, message->object));
    print_line(out);
}

static void follow(struct probe *probe, const struct doc *command, const char *tag)
{
    struct kube_source source = {
        .paths = {doc_string(command, "path"), doc_string(command, "other_path")},
        .field_selector = doc_string(command, "field_selector"),
        .metadata_only = doc_bool(command, "metadata_only", false),
        .list_only = doc_bool(command, "list_only", false),
        .tells_recovery = doc_bool(command, "tells_recovery", false),
        .tag = tag,
    };

    kube_follow(probe->kube, &source);
}

static void send_request(struct probe *probe, const struct doc *command, const char *tag)
{
    SCOPED(text) struct text path = {0};

    text_add(&path, str_or(doc_string(command, "path"), "/"));
    kube_add_escaped(&path, str_or(doc_string(command, "name"), ""));

    struct kube_request request = {
        .method = doc_string(command, "method"),
        .path = path.bytes,
        .content_type = doc_string(command, "content_type"),
        .body = doc_string(command, "body"),
        .priority = (enum kube_priority)doc_int(command, "priority", KUBE_DECISION),
        .wants_object = doc_bool(command, "wants_object", false),
        .term = (uint64_t)doc_int(command, "term", 0),
        .tag = tag,
    };

    for (int64_t left = doc_int(command, "times", 1); left > 0; left--)
        kube_send(probe->kube, &request);
}

/* There is one, and its tag is "lease". */
static bool steer_lease(struct probe *probe, const struct doc *command, const char *verb)
{
    static const char tag[] = "lease";
    struct kube_lease lease = {
        .namespace = "system",
        .name = "allot",
        .identity = "me",
        .duration_ms = doc_int(command, "duration_ms", 0),
        .deadline_ms = doc_int(command, "deadline_ms", 0),
        .retry_ms = doc_int(command, "retry_ms", 0),
        .stall_limit_ms = doc_int(command, "stall_limit_ms", 0),
        .tag = tag,
    };

    if (str_equal(verb, "contend"))
        kube_contend(probe->kube, &lease);
    else if (str_equal(verb, "hint"))
        kube_lease_hint(probe->kube, tag, doc_string(command, "version"));
    else if (str_equal(verb, "note"))
        kube_lease_note(probe->kube, tag, doc_string(command, "note"));
    else if (str_equal(verb, "resign"))
        kube_resign(probe->kube, tag);
    else
        return false;
    return true;
}

static void obey(struct probe *probe, const char *line, size_t length)
{
    SCOPED(arena) struct arena arena = {0};
    struct error err;
    const struct doc *command = json_read(probe->reader, &arena, line, length, &err);
    const char *verb = doc_string(command, "do");
    const char *tag = arena_strdup(&probe->tags, doc_string(command, "tag"));

    if (str_equal(verb, "follow"))
        follow(probe, command, tag);
    else if (str_equal(verb, "send"))
        send_request(probe, command, tag);
    else if (str_equal(verb, "retry_absent"))
        kube_retry_absent(probe->kube);
    else if (str_equal(verb, "relist"))
        kube_relist(probe->kube);
    else if (str_equal(verb, "pause") || str_equal(verb, "resume"))
        probe->paused = str_equal(verb, "pause");
    else if (!steer_lease(probe, command, verb))
        print_note("ERROR", command ? "unknown command" : err.message, NULL);
}

/* False at the end of the input. */
static bool read_commands(struct probe *probe)
{
    char block[65536];
    ssize_t length = read(STDIN_FILENO, block, sizeof(block));

    for (ssize_t i = 0; i < length; i++) {
        if (block[i] != '\n') {
            text_add_char(&probe->input, block[i]);
            continue;
        }
        obey(probe, text_string(&probe->input), probe->input.length);
        text_release(&probe->input);
    }
    return length > 0;
}

static void serve(struct probe *probe)
{
    for (;;) {
        struct pollfd inputs[] = {
            {.fd = STDIN_FILENO, .events = POLLIN},
            {.fd = probe->paused ? -1 : kube_descriptor(probe->kube), .events = POLLIN},
        };

        fflush(stdout);
        poll(inputs, ARRAY_LEN(inputs), -1);
        if (inputs[0].revents && !read_commands(probe))
            return;
        if (!inputs[1].revents)
            continue;
        for (struct kube_message *message; (message = kube_receive(probe->kube));) {
            print_message(message);
            kube_message_free(message);
        }
    }
}

static struct kube *open_client(struct json_reader *reader, const char *json, struct error *err)
{
    SCOPED(arena) struct arena arena = {0};
    const struct doc *given = json_read(reader, &arena, json, strlen(json), err);
    struct kube_options options = {
        .kubeconfig = doc_string(given, "kubeconfig"),
        .context = doc_string(given, "context"),
        .user_agent = "kube-probe",
        .read_only = doc_bool(given, "read_only", false),
        .clock_speed = (int)doc_int(given, "clock_speed", 0),
    };

    return given ? kube_open(&options, err) : NULL;
}

int main(int argc, char **argv)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    struct error err;
    struct probe probe = {
        .kube = open_client(reader, argc == 2 ? argv[1] : "", &err),
        .reader = reader,
    };

    if (!probe.kube) {
        print_note("ERROR", err.message, NULL);
        return 2;
    }
    print_note("OPEN", kube_server(probe.kube), kube_own_namespace(probe.kube));
    serve(&probe);
    kube_free(probe.kube);
    text_release(&probe.input);
    arena_release(&probe.tags);
    return 0;
}
