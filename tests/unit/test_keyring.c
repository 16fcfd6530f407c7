/* The life of the webhook's certificates, day by day. */
#include "base/duration.h"
#include "control/keyring.h"
#include "testing.h"

#define START_MS (20000 * DAY_MS)

/* As the scheduler does it: the new certificate counts once it is read back from the Secret. */
static void renew(struct keyring *keyring, const char *host, int64_t now_ms)
{
    SCOPED(arena) struct arena arena = {0};
    SCOPED(keyring) struct keyring renewed = {0};
    struct doc secret = {.type = DOC_OBJECT};
    struct error err;
    bool stored;

    keyring_write(keyring, &arena, &secret);
    assert_true(keyring_read(keyring, &secret, host, &stored, &err));
    if (now_ms < keyring_renewal_ms(keyring))
        return;
    assert_true(keyring_renew(keyring, host, now_ms, &renewed, &err));
    keyring_write(&renewed, &arena, &secret);
    assert_true(keyring_read(keyring, &secret, host, &stored, &err) && stored);
}

TEST(what_is_served_is_valid_and_was_trusted_long_before)
{
    SCOPED(keyring) struct keyring keyring = {0};
    AUTO_FREE char *served = NULL;
    int handovers = 0;

    for (int64_t now_ms = START_MS; now_ms < START_MS + 1000 * DAY_MS; now_ms += 5 * DAY_MS) {
        renew(&keyring, "allot.kai-scheduler.svc", now_ms);

        const struct certificate *certificate = keyring_serving(&keyring, now_ms);

        assert_true(certificate->from_ms < now_ms && now_ms + 30 * DAY_MS < certificate->until_ms);
        if (served && !str_equal(served, certificate->pem)) {
            assert_true(certificate->from_ms + 30 * DAY_MS < now_ms);
            handovers++;
        }
        xstrset(&served, certificate->pem);
    }
    assert_int_equal(handovers, 3);
}

TEST(one_that_cannot_serve_is_replaced_at_once)
{
    static const struct {
        const char *claim, *host;
        int64_t later_ms;
    } cases[] = {
        {"it expired while allot was down", "127.0.0.1", 400 * DAY_MS},
        {"the address changed", "::1", 1},
        {"the address became a name", "localhost", 1},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(keyring) struct keyring keyring = {0};
        int64_t now_ms = START_MS + cases[i].later_ms;

        renew(&keyring, "127.0.0.1", START_MS);
        renew(&keyring, cases[i].host, now_ms);
        assert_non_null(keyring.previous.pem);
        expect_text(cases[i].claim, keyring_serving(&keyring, now_ms)->pem, keyring.newest.pem);
    }
}

TEST(replicas_with_different_names_do_not_take_turns)
{
    SCOPED(keyring) struct keyring keyring = {0};

    renew(&keyring, "old", START_MS);
    renew(&keyring, "new", START_MS + 1);

    AUTO_FREE char *newest = xstrdup(keyring.newest.pem);

    renew(&keyring, "old", START_MS + 2);
    assert_string_equal(keyring.newest.pem, newest);
    assert_ptr_equal(keyring_serving(&keyring, START_MS + 2), &keyring.previous);
}

RUN_TESTS(cmocka_unit_test(what_is_served_is_valid_and_was_trusted_long_before),
          cmocka_unit_test(one_that_cannot_serve_is_replaced_at_once),
          cmocka_unit_test(replicas_with_different_names_do_not_take_turns))
