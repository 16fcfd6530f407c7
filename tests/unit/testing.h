/* testing.h - cmocka, and what every unit test uses. */
#pragma once

#include "base/text.h"

#include <setjmp.h>

#include <cmocka.h>

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define RUN_TESTS(...)                                                                             \
    int main(void)                                                                                 \
    {                                                                                              \
        const struct CMUnitTest tests[] = {__VA_ARGS__};                                           \
                                                                                                   \
        return cmocka_run_group_tests(tests, NULL, NULL);                                          \
    }

static inline void expect_text(const char *claim, const char *actual, const char *expected)
{
    if (!str_equal(actual, expected))
        fail_msg("%s: got '%s', expected '%s'", claim, str_or(actual, ""), str_or(expected, ""));
}

static inline void expect_within(const char *claim, const char *actual, const char *part)
{
    if (!actual || !strstr(actual, part))
        fail_msg("%s: '%s' lacks '%s'", claim, str_or(actual, ""), part);
}
