/* Who is let in to the dashboard. No socket is opened. */
#include "testing.h"

#include "format/json.h"
#include "serve/guard.h"

#include <arpa/inet.h>

struct reviewer {
    int asked;
    void *last;
};

static void note_question(void *context, const char *token, void *review)
{
    struct reviewer *reviewer = context;

    assert_null(strchr(token, ' '));
    reviewer->asked++;
    reviewer->last = review;
}

static struct guard *make(const char *proxies, bool token_on_loopback, struct reviewer *reviewer)
{
    struct error err;
    struct guard *guard = guard_new(&(struct guard_options){token_on_loopback, proxies}, &err);

    assert_non_null(guard);
    guard_set_reviewer(guard, note_question, reviewer);
    return guard;
}

static int judge(struct guard *guard, const char *peer, const char *host)
{
    struct ip_address address;

    assert_true(ip_address_parse(peer, &address));
    return guard_judge(guard, &address, host, NULL, 0).status;
}

static int present(struct guard *guard, int token, int64_t now_ms)
{
    AUTO_FREE char *header = str_printf("Bearer token-%d", token);

    return guard_judge(guard, &(struct ip_address){0}, "allot", header, now_ms).status;
}

TEST(peers_are_judged_by_address_and_host)
{
    static const struct {
        const char *proxies, *peer, *host;
        int status;
    } cases[] = {
        {"none", "127.0.0.1", "127.0.0.1:8080", 200},
        {"none", "127.9.9.9", "LocalHost:8080", 200},
        {"none", "::1", "[::1]:8080", 200},
        {"none", "::ffff:127.0.0.1", "localhost", 200},
        {"none", "127.0.0.1", NULL, 200},
        {"none", "127.0.0.1", "rebound.example:8080", 403},
        {"none", "127.0.0.1", "localhost.example", 403},
        {"none", "127.0.0.1", "127.0.0.1.example", 403},
        {"none", "127.0.0.1", "localhost:80@rebound.example", 403},
        {"none", "127.0.0.1", "[::1].example", 403},
        {"none", "127.0.0.1", "", 403},
        {"none", "192.0.2.1", "localhost", 401},
        {"none", "128.0.0.1", "localhost", 401},
        {"none", "::", "localhost", 401},
        {"none", "::127.0.0.1", "localhost", 401},
        {"apiserver", "192.0.2.1", "allot", 401},
        {"192.0.2.16/28", "192.0.2.15", "allot", 401},
        {"192.0.2.16/28", "192.0.2.16", "allot", 200},
        {"192.0.2.16/28", "::ffff:192.0.2.31", "allot", 200},
        {"192.0.2.16/28", "192.0.2.32", "allot", 401},
        {"0.0.0.0/0", "2001:db8::1", "allot", 401},
        {"192.0.2.1,2001:db8::/33", "2001:db8:7fff::1", "allot", 200},
        {"192.0.2.1,2001:db8::/33", "2001:db8:8000::1", "allot", 401},
        {"192.0.2.1,2001:db8::/33", "192.0.2.1", "allot", 200},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO(guard) struct guard *guard = make(cases[i].proxies, false, NULL);
        int status = judge(guard, cases[i].peer, cases[i].host);

        if (status != cases[i].status)
            fail_msg("%s as '%s': %d", cases[i].peer, str_or(cases[i].host, ""), status);
    }
}

TEST(a_socket_of_either_family_gives_the_same_address)
{
    struct sockaddr_in ipv4 = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr_in6 ipv6 = {.sin6_family = AF_INET6};
    struct ip_address a, b;

    inet_pton(AF_INET6, "::ffff:127.0.0.1", &ipv6.sin6_addr);
    assert_true(ip_address_of_socket((struct sockaddr *)&ipv4, &a));
    assert_true(ip_address_of_socket((struct sockaddr *)&ipv6, &b));
    assert_memory_equal(&a, &b, sizeof(a));
    assert_true(ip_address_is_loopback(&a));
}

TEST(bad_ranges_are_refused)
{
    static const char *const lists[] = {"",       "10.0.0.0/33", "10.0.0.0/",  "10.0.0/8",
                                        "::/129", "10.0.0.0/-1", "apiserver,", "none,10.0.0.1"};

    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        struct error err;

        assert_null(guard_new(&(struct guard_options){false, lists[i]}, &err));
        expect_within(lists[i], err.message, "expected an address or a range");
    }
}

TEST(the_api_server_is_known_by_its_endpoints)
{
    const char *json = "{\"endpoints\":[{\"addresses\":[\"192.0.2.7\"]},"
                       "{\"addresses\":[7,\"nonsense\",\"2001:db8::7\"]}]}";
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    AUTO(guard) struct guard *guard = make("apiserver", true, NULL);
    AUTO(guard) struct guard *wary = make("none", true, NULL);
    SCOPED(arena) struct arena arena = {0};
    struct error err;
    const struct doc *slice = json_read(reader, &arena, json, strlen(json), &err);

    guard_set_api_server(guard, slice);
    guard_set_api_server(wary, slice);
    assert_int_equal(judge(guard, "192.0.2.7", "allot"), 200);
    assert_int_equal(judge(guard, "2001:db8::7", "allot"), 200);
    assert_int_equal(judge(guard, "192.0.2.6", "allot"), 401);
    assert_int_equal(judge(guard, "127.0.0.1", "localhost"), 401);
    assert_int_equal(judge(wary, "192.0.2.7", "allot"), 401);
    guard_set_api_server(guard, NULL);
    assert_int_equal(judge(guard, "192.0.2.7", "allot"), 401);
}

TEST(a_verdict_is_kept_briefly)
{
    struct reviewer reviewer = {0};
    AUTO(guard) struct guard *guard = make("none", false, &reviewer);

    assert_int_equal(present(guard, 1, 0), GUARD_PENDING);
    assert_int_equal(present(guard, 1, 1), GUARD_PENDING);
    guard_conclude(reviewer.last, 200, "");
    assert_int_equal(present(guard, 1, GUARD_YES_LASTS_MS - 1), 200);
    assert_int_equal(reviewer.asked, 1);
    assert_int_equal(present(guard, 1, GUARD_YES_LASTS_MS), GUARD_PENDING);
    guard_conclude(reviewer.last, 403, "no");
    assert_int_equal(present(guard, 1, GUARD_YES_LASTS_MS + 1), 403);
    assert_int_equal(present(guard, 1, GUARD_YES_LASTS_MS + GUARD_NO_LASTS_MS), GUARD_PENDING);
}

TEST(many_bad_tokens_neither_flood_kubernetes_nor_push_out_a_good_one)
{
    struct reviewer reviewer = {0};
    AUTO(guard) struct guard *guard = make("none", false, &reviewer);
    int seconds = 30;

    present(guard, 0, 0);
    guard_conclude(reviewer.last, 200, "");
    for (int token = 1; token < 100 * seconds; token++) {
        if (present(guard, token, (int64_t)10 * token) == GUARD_PENDING)
            guard_conclude(reviewer.last, 401, "no");
    }
    assert_int_equal(reviewer.asked, seconds * GUARD_MOST_REVIEWS_A_SECOND);
    assert_int_equal(present(guard, 0, 40000), 200);
    for (int token = 1; token <= GUARD_MOST_REVIEWS + 1; token++)
        assert_int_equal(present(guard, -token, 40000),
                         token <= GUARD_MOST_REVIEWS ? GUARD_PENDING : 429);
}

RUN_TESTS(cmocka_unit_test(peers_are_judged_by_address_and_host),
          cmocka_unit_test(a_socket_of_either_family_gives_the_same_address),
          cmocka_unit_test(bad_ranges_are_refused),
          cmocka_unit_test(the_api_server_is_known_by_its_endpoints),
          cmocka_unit_test(a_verdict_is_kept_briefly),
          cmocka_unit_test(many_bad_tokens_neither_flood_kubernetes_nor_push_out_a_good_one))
