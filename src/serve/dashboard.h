/* dashboard.h - the page at /, and the part of the JSON API that views the reconciler.
 *
 * An answer about the whole cluster is made once for all who ask. It is made again only when the
 * scheduler has run since, and a hundred times as long as the making took has passed. So however
 * many dashboards are open, making each answer takes at most 1% of the scheduling thread. */
#pragma once

#include "serve/server.h"

struct dashboard;

struct dashboard *dashboard_new(void);
void dashboard_free(struct dashboard *dashboard);
DEFINE_AUTO(dashboard)

void dashboard_add_routes(struct dashboard *dashboard, struct server *server);
