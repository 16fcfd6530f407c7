#include "base/amount.h"
#include "testing.h"

TEST(quantities_are_read_exactly)
{
    static const char *const cases[][2] = {
        {"4", "4"},
        {"500m", "0.5"},
        {".5", "0.5"},
        {"5.", "5"},
        {"+1k", "1000"},
        {"-1", "-1"},
        {"1E", "1000000000000000000"},
        {"1E3", "1000"},
        {"12e-1", "1.2"},
        {"1.1Gi", "1181116006.4"},
        {"1181116006400m", "1181116006.4"},
        {"4Ei", "4611686018427387904"},
        {"1n", "0.000000001"},
        {"0.1n", "0.000000001"},
        {"-0.1n", "-0.000000001"},
        {"1e-999999", "0.000000001"},
        {"0e999999", "0"},
        {"0.3333333333333333333333Ki", "341.333333334"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text text = {0};
        struct error err;
        total nanos = 0;

        assert_true(quantity_parse(cases[i][0], &nanos, &err));
        amount_add_decimal(&text, nanos, NANO);
        expect_text(cases[i][0], text.bytes, cases[i][1]);
    }
}

TEST(bad_quantities_are_errors_and_never_wrap)
{
    static const char *const cases[][2] = {
        {"", "expected a quantity"},
        {".", "expected a quantity"},
        {"1K", "got '1K'"},
        {"1 Gi", "got '1 Gi'"},
        {"1GB", "expected a quantity"},
        {"NaN", "expected a quantity"},
        {"1e", "expected a quantity"},
        {"--1", "expected a quantity"},
        {"1,5", "expected a quantity"},
        {"\x1b[2J", "got '\\x1b[2J'"},
        {"8Ei", "too large"},
        {"1e30", "too large"},
        {"9223372036854775808", "too large"},
        {"-1e999999999", "too large"},
        {"340282366920938463463374607431768211457", "too large"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct error err = {0};
        total nanos;

        assert_false(quantity_parse(cases[i][0], &nanos, &err));
        expect_within(cases[i][0], err.message, cases[i][1]);
    }
}

TEST(conversion_rounds_up_and_has_a_bound)
{
    int64_t amount;

    assert_true(amount_from_nanos(1, 1000, &amount));
    assert_int_equal(amount, 1);
    assert_true(amount_from_nanos((total)AMOUNT_MAX * NANO, 1, &amount));
    assert_false(amount_from_nanos((total)AMOUNT_MAX * NANO, 1000, &amount));
    assert_int_equal(amount, AMOUNT_MAX);
}

TEST(amounts_are_written_for_programs_and_for_people)
{
    SCOPED(text) struct text text = {0};
    const total bytes[] = {0, (total)8 << 30, 8192000000, 1025, (total)AMOUNT_MAX * 1000};

    for (size_t i = 0; i < ARRAY_LEN(bytes); i++) {
        amount_add_bytes(&text, bytes[i]);
        text_add_char(&text, '=');
        amount_add_rounded_bytes(&text, bytes[i]);
        text_add_char(&text, ' ');
    }
    amount_add_quantity(&text, 1500, 1000);
    expect_text("amounts", text.bytes, "0=0 8Gi=8Gi 8192M=7.63Gi 1025=1Ki 4000Ei=4000Ei 1500m");
}

RUN_TESTS(cmocka_unit_test(quantities_are_read_exactly),
          cmocka_unit_test(bad_quantities_are_errors_and_never_wrap),
          cmocka_unit_test(conversion_rounds_up_and_has_a_bound),
          cmocka_unit_test(amounts_are_written_for_programs_and_for_people))
