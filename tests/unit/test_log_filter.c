/* A log on its way to a terminal. */
#include "format/log_filter.h"
#include "testing.h"

TEST(it_is_the_same_wherever_the_log_is_cut)
{
    static const struct {
        const char *claim, *log, *shown;
    } cases[] = {
        {"text passes", "a\tcaf\xc3\xa9 \xf0\x9f\x98\x80\r\n",
         "a\tcaf\xc3\xa9 \xf0\x9f\x98\x80\r\n"},
        {"colours and moves are dropped", "\033[1;31ma\033[0m\033[2J\033[?25lb", "ab"},
        {"a title is spelled out", "\033]0;t\a", "\\x1b]0;t\\x07"},
        {"a broken sequence hides nothing", "\033[1\nb\033\033[m", "\\x1b[1\nb\\x1b"},
        {"a character that never ends", "\xe2\x82z\xe2", "\\xe2\\x82z\\xe2"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        for (size_t cut = 0, length = strlen(cases[i].log); cut <= length; cut++) {
            SCOPED(log_filter) struct log_filter filter = {0};
            SCOPED(text) struct text out = {0};

            log_filter_add(&filter, &out, cases[i].log, cut);
            log_filter_add(&filter, &out, cases[i].log + cut, length - cut);
            log_filter_finish(&filter, &out);
            expect_text(cases[i].claim, text_string(&out), cases[i].shown);
        }
    }
}

RUN_TESTS(cmocka_unit_test(it_is_the_same_wherever_the_log_is_cut))
