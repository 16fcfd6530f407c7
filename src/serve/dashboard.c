#include "serve/dashboard.h"

#include "base/map.h"
#include "reconcile/overview.h"
#include "serve/page.h"

#include <event2/http.h>
#include <inttypes.h>
#include <stdio.h>
#include <time.h>

enum {
    REST_FOR_WORK = 100,
    HTTP_NOT_MODIFIED = 304,
};

static const struct {
    const char *path;
    void (*write)(struct shards *shards, struct text *json);
} overviews[] = {
    {"/api/v1/cluster", overview_cluster},
    {"/api/v1/queues", overview_queues},
    {"/api/v1/nodes", overview_nodes},
    {"/api/v1/waiting", overview_waiting},
};

struct kept_answer {
    struct text json;
    char tag[24];
    uint64_t round;
    int64_t good_until_us;
};

struct dashboard {
    struct kept_answer answers[ARRAY_LEN(overviews)];
    struct route routes[ARRAY_LEN(overviews) + 1]; /* parallel to them */
};

static int64_t read_clock_us(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void make_answer(struct request *request, size_t which, struct kept_answer *kept)
{
    int64_t began_us = read_clock_us(CLOCK_THREAD_CPUTIME_ID);

    text_truncate(&kept->json, 0);
    overviews[which].write(request->shards, &kept->json);
    snprintf(kept->tag, sizeof(kept->tag), "\"%016" PRIx64 "\"",
             hash_bytes(0, kept->json.bytes, kept->json.length));
    kept->round = request->round;

    int64_t took_us = read_clock_us(CLOCK_THREAD_CPUTIME_ID) - began_us;
    char timing[48];

    kept->good_until_us = read_clock_us(CLOCK_MONOTONIC) + REST_FOR_WORK * took_us;
    snprintf(timing, sizeof(timing), "make;dur=%.2f", (double)took_us / 1000);
    request_add_header(request, "Server-Timing", timing);
}

static void answer_overview(struct request *request, void *context)
{
    struct dashboard *dashboard = context;
    size_t which = (size_t)(request->route - dashboard->routes);
    struct kept_answer *kept = &dashboard->answers[which];

    if (!kept->json.length ||
        (kept->round != request->round && read_clock_us(CLOCK_MONOTONIC) >= kept->good_until_us))
        make_answer(request, which, kept);
    request_add_header(request, "ETag", kept->tag);
    /* A proxy that compresses may have made the tag a weak one. */
    if (strstr(str_or(request_header(request, "If-None-Match"), ""), kept->tag))
        request_reply(request, HTTP_NOT_MODIFIED, "application/json", NULL, 0);
    else
        request_reply(request, HTTP_OK, "application/json", kept->json.bytes, kept->json.length);
}

static void answer_node(struct request *request, void *context)
{
    const char *name = request_query(request, "name");
    SCOPED(text) struct text json = {0};

    (void)context;
    if (str_empty(name))
        request_fail(request, HTTP_BADREQUEST, "name: expected the name of a node");
    else if (!overview_node(request->shards, name, &json))
        request_fail(request, HTTP_NOTFOUND, "there is no node '%s'", name);
    else
        request_reply_json_text(request, HTTP_OK, json.bytes);
}

/* It holds no data, and is what asks for the token: so it is also the body of a refusal. */
static void answer_page(struct request *request, void *context)
{
    (void)context;
    request_add_header(request, "Content-Security-Policy", page_policy);
    request_reply(request, request->lacks_token ? HTTP_UNAUTHENTICATED : HTTP_OK,
                  "text/html; charset=utf-8", page_html, strlen(page_html));
}

static const struct route other_routes[] = {
    {"/", answer_page, .asks_for_token = true},
    {"/api/v1/node", answer_node, .views = true},
    {0},
};

struct dashboard *dashboard_new(void)
{
    struct dashboard *dashboard = NEW(struct dashboard);

    for (size_t i = 0; i < ARRAY_LEN(overviews); i++)
        dashboard->routes[i] = (struct route){overviews[i].path, answer_overview, .views = true};
    return dashboard;
}

void dashboard_add_routes(struct dashboard *dashboard, struct server *server)
{
    server_add_routes(server, dashboard->routes, dashboard);
    server_add_routes(server, other_routes, NULL);
}

void dashboard_free(struct dashboard *dashboard)
{
    if (!dashboard)
        return;
    for (size_t i = 0; i < ARRAY_LEN(overviews); i++)
        text_release(&dashboard->answers[i].json);
    free(dashboard);
}
