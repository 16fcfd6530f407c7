#include "control/bookkeeper.h"

#include "base/text.h"
#include "control/log.h"

#include <sys/eventfd.h>

void bookkeeper_pass_on(struct bookkeeper *bookkeeper, struct shards *shards)
{
    SCOPED(run_batch) struct run_batch batch = {0};

    if (shards_take_runs(shards, ledger_wants_census(bookkeeper->ledger), &batch))
        ledger_add_take(bookkeeper->ledger, &batch);
}

void bookkeeper_hear_news(struct bookkeeper *bookkeeper)
{
    eventfd_t count;

    eventfd_read(ledger_descriptor(bookkeeper->ledger), &count);

    struct ledger_status status = ledger_status(bookkeeper->ledger);

    if (status.failing_since_ms) {
        if (!str_equal(bookkeeper->logged.message, status.problem.message))
            log_warning("%s; scheduling goes on, and records wait in memory",
                        status.problem.message);
        bookkeeper->logged = status.problem;
        return;
    }
    if (*bookkeeper->logged.message)
        log_info("the ledger can be written again");
    if (status.dropped > bookkeeper->dropped)
        log_warning("the ledger has a gap: %lld records were dropped",
                    (long long)(status.dropped - bookkeeper->dropped));
    *bookkeeper = (struct bookkeeper){bookkeeper->ledger, .dropped = status.dropped};
}
