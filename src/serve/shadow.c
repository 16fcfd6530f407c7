#include "serve/shadow.h"

#include "reconcile/shadow/report.h"

#include <event2/http.h>

static void answer(struct request *request, void *report)
{
    const char *would = request_query(request, "would");
    enum difference_kind only = difference_kind_named(would);
    SCOPED(text) struct text json = {0};
    int64_t most = 100;
    struct error err;

    if (would && only == DIFFERENCE_KINDS) {
        request_fail(request, HTTP_BADREQUEST,
                     "would: expected started-earlier, placed-elsewhere, kept-waiting, evicted or "
                     "not-evicted, got '%.64s'",
                     would);
    } else if (!request_query_int(request, "limit", 0, SHADOW_KEPT, &most, &err)) {
        request_fail(request, HTTP_BADREQUEST, "%s", err.message);
    } else {
        shadow_report_write(report, only, most, &json);
        request_reply_json_text(request, HTTP_OK, json.bytes);
    }
}

/* It needs no shards, but as a view it is paced like the others that run on this thread. */
const struct route shadow_routes[] = {{"/api/v1/shadow", answer, .views = true}, {0}};
