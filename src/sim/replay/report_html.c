/* A report as one page. */
#include "sim/replay/plots.h"

static const char head[] =
    "<!doctype html>\n<html lang='en'><head><meta charset='utf-8'>\n"
    "<meta name='viewport' content='width=device-width,initial-scale=1'>\n"
    "<meta http-equiv='Content-Security-Policy' "
    "content=\"default-src 'none'; style-src 'unsafe-inline'; img-src data:\">\n"
    "<link rel='icon' href='data:,'><title>Trace replay - allot</title><style>\n"
    ":root{color-scheme:light dark;--page:#f6f7f9;--card:#fff;--ink:#1b2230;--soft:#586174;"
    "--rule:#e2e5eb}\n"
    "@media(prefers-color-scheme:dark){:root{--page:#11151c;--card:#1a202b;--ink:#e6e9ef;"
    "--soft:#9ea8ba;--rule:#2d3544}}\n"
    "body{margin:0 auto;padding:24px 16px;max-width:1180px;background:var(--page);color:var(--ink);"
    "font:15px/1.5 system-ui,sans-serif}\n"
    "h1{margin:0;font-size:26px}h2{margin:32px 0 10px;font-size:18px}\n"
    "p,li{color:var(--soft);overflow-wrap:anywhere}p{margin:8px 0;max-width:90ch}\n"
    "figure,.sheet{margin:0;padding:12px 16px;background:var(--card);border:1px solid var(--rule);"
    "border-radius:8px}\n"
    "figcaption{font-weight:600;margin-bottom:6px}.sheet{overflow:auto;max-height:640px}\n"
    ".plots{display:grid;gap:16px;align-items:start;"
    "grid-template-columns:repeat(auto-fill,minmax(min(100%,440px),1fr))}\n"
    ".stack{display:grid;gap:16px}\n"
    "table{width:100%;border-collapse:collapse;font-variant-numeric:tabular-nums}\n"
    "th,td{padding:4px 10px;text-align:right;white-space:nowrap}\n"
    "tr+tr{border-top:1px solid var(--rule)}th:first-child{text-align:left}\n"
    "th[scope=row]{font-weight:400}\n"
    "ul{display:flex;flex-wrap:wrap;gap:2px 20px;margin:0 0 10px;padding:0;list-style:none}\n"
    "li svg{display:inline;width:26px;height:10px;margin-right:6px}b{color:var(--ink)}\n"
    "svg{display:block;width:100%}text{fill:var(--soft);font-size:12px}\n"
    "circle{fill:currentColor}.grid{stroke:var(--rule)}\n"
    ".limit{stroke:var(--soft);stroke-dasharray:5 4}\n"
    ".line{fill:none;stroke:currentColor;stroke-width:1.6;stroke-linejoin:round}\n"
    ".line:hover,li .line{stroke-width:3.5}\n"
    ".p0,.p6{color:#8b93a3}.p1,.p7{color:#d99400}.p2,.p8{color:#2b7de9}\n"
    ".p3,.p9{color:#0ba579}.p4,.p10{color:#c765b4}.p5,.p11{color:#e0562b}\n"
    ".line:is(.p6,.p7,.p8,.p9,.p10,.p11){stroke-dasharray:5 3}\n"
    "</style></head><body><main>\n<h1>Trace replay</h1>\n";

static void add_paragraph(struct text *out, const struct replay_report *report,
                          void (*write)(struct text *out, const struct replay_report *report))
{
    SCOPED(text) struct text words = {0};

    write(&words, report);
    text_add(out, "<p>");
    markup_add(out, text_string(&words));
    text_add(out, "</p>\n");
}

static void add_table(struct text *out, const struct replay_report *report,
                      void (*fill)(struct table *table, const struct replay_report *report))
{
    SCOPED(table) struct table table = {0};

    fill(&table, report);
    text_add(out, "<div class='sheet' tabindex='0'><table>\n");
    for (size_t i = 0, columns = strlen(table.alignment); i < table.cells.count; i++) {
        bool starts = i % columns == 0, heads = starts || i < columns;

        text_add(out, starts ? "<tr>" : "");
        text_add(out, !heads ? "<td>" : i < columns ? "<th scope='col'>" : "<th scope='row'>");
        markup_add(out, table.cells.items[i].text);
        text_add(out, heads ? "</th>" : "</td>");
        text_add(out, (i + 1) % columns ? "" : "</tr>\n");
    }
    text_add(out, "</table></div>\n");
}

static void add_key(struct text *out, const struct replay_report *report, bool explained)
{
    text_add(out, "<ul>");
    RESULTS_EACH(result, report) {
        text_printf(out,
                    "<li><svg viewBox='0 0 26 10' aria-hidden='true'>"
                    "<path class='line p%td' d='M0 5H26'/></svg><b>",
                    result - report->results);
        markup_add(out, result->policy->name);
        text_printf(out, "</b> %s</li>\n", explained ? result->policy->summary : "");
    }
    text_add(out, "</ul>\n");
}

static void name_files(struct text *out, const struct replay_report *report)
{
    VEC_EACH(file, &report->trace->files) {
        const char *slash = strrchr(*file, '/');

        text_printf(out, "%s%s", out->length ? ", " : "From ", slash ? slash + 1 : *file);
    }
}

void replay_write_html(struct text *out, const struct replay_report *report)
{
    const char *cells = report->count > 1 ? ", median / 95th percentile" : "";

    text_add(out, head);
    add_paragraph(out, report, report_add_setting);
    text_add(out, "<h2>Results</h2>\n");
    add_key(out, report, true);
    add_table(out, report, report_summary);
    add_paragraph(out, report, report_add_legend);
    text_add(out, "<h2>Over time</h2>\n");
    add_key(out, report, false);
    text_add(out, "<div class='plots'>\n");
    plot_used_gpus(out, report);
    plot_waiting_gpus(out, report);
    text_add(out, "</div>\n<h2>Waits</h2>\n");
    add_key(out, report, false);
    text_add(out, "<div class='plots'><div class='stack'>\n");
    plot_waits(out, report);
    plot_waits_by_size(out, report);
    text_add(out, "</div>\n");
    plot_waits_by_queue(out, report);
    text_printf(out, "</div>\n<h2>Waits by size%s</h2>\n", cells);
    add_table(out, report, report_by_size);
    text_printf(out, "<h2>Waits by queue%s</h2>\n", cells);
    add_table(out, report, report_by_queue);
    add_paragraph(out, report, name_files);
    text_add(out, "</main></body></html>\n");
}
