#include "serve/metrics.h"

#include "reconcile/metrics/metrics.h"
#include "reconcile/shadow/report.h"

static void answer(struct request *request, void *context)
{
    const struct metrics_source *source = context;
    SCOPED(scrape) struct scrape scrape = {0};
    SCOPED(text) struct text out = {0};

    scrape_gauge(&scrape, (struct series_name){METRIC_BUILD, LABELS(source->version)}, 1);
    scrape_gauge(&scrape, (struct series_name){METRIC_LEDGER_WORKS},
                 !ledger_status(source->ledger).failing_since_ms);
    source->scrape(source->context, &scrape);
    if (source->shadow)
        shadow_report_scrape(source->shadow, &scrape);
    else if (request->shards)
        metrics_scrape(request->shards, &scrape);
    scrape_write(&out, &scrape);
    request_reply(request, 200, "text/plain; version=0.0.4; charset=utf-8", out.bytes, out.length);
}

const struct route metrics_routes[] = {
    {"/metrics", answer, .open = true, .views = true, .makes_do = true}, {0}};
