#include "format/documents.h"
#include "format/json.h"
#include "testing.h"

/* The documents as JSON, or the error. The caller frees it. */
static char *reading_of(const char *bytes, size_t length)
{
    SCOPED(arena) struct arena arena = {0};
    struct text text = {0};
    struct error err;
    const struct doc *documents = documents_parse(&arena, "f", bytes, length, &err);

    if (documents)
        json_write(&text, documents);
    else
        text_add(&text, err.message);
    return text_take(&text);
}

TEST(files_are_read_as_kubectl_reads_them)
{
    static const char *const cases[][2] = {
        {"", "[]"},
        {"# nothing\n---\n---\n", "[]"},
        {"a: 1\n---\nb: 2\n...\n", "[{\"a\":1},{\"b\":2}]"},
        {"[yes, No, on, y, ~, 'yes', \"1\", !!str 1]",
         "[[true,false,true,true,null,\"yes\",\"1\",\"1\"]]"},
        {"- 0x10\n- 010\n- 1_000\n- +.5\n- 2.0\n- 1e3\n- 1.2.3\n- 8Gi\n- 08",
         "[[16,8,1000,0.5,2,1e3,\"1.2.3\",\"8Gi\",8]]"},
        {"a: &x {p: 1, q: 2}\nb: {q: 3, <<: *x}",
         "[{\"a\":{\"p\":1,\"q\":2},\"b\":{\"p\":1,\"q\":3}}]"},
        {"a: {<<: [{p: 1}, {p: 2, q: 2}]}", "[{\"a\":{\"q\":2,\"p\":1}}]"},
        {"a: 1\na: 2", "[{\"a\":2}]"},
        {"[8.0, 0, 100, 0.50]", "[[8,0,100,0.50]]"},
        {"{\"a\":1,\"a\":2}", "[{\"a\":2}]"},
        {"{\"a\":\"}\\\"\"}{\"b\":100000000000000000000}\n",
         "[{\"a\":\"}\\\"\"},{\"b\":100000000000000000000}]"},
        {"{\"a\":1}\n---\nb: 2", "[{\"a\":1},{\"b\":2}]"},
        {"{\n\t\"a\": \"\\ud83d\\ude00\\/\"\n}", "[{\"a\":\"\xf0\x9f\x98\x80/\"}]"},
        {"{a: 1, b: [2,],}", "[{\"a\":1,\"b\":[2]}]"},
        {"\xef\xbb\xbfq: 1\r\n---\r\n\xef\xbb\xbfr: 2\r\n", "[{\"q\":1},{\"r\":2}]"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *reading = reading_of(cases[i][0], strlen(cases[i][0]));

        expect_text(cases[i][0], reading, cases[i][1]);
    }
}

TEST(utf16_is_read_in_both_byte_orders)
{
    AUTO_FREE char *little = reading_of("\xff\xfeq\0:\0 \0\x3d\xd8\0\xde", 12);
    AUTO_FREE char *big = reading_of("\xfe\xff\0q\0:\0 \0\xe9", 10);
    AUTO_FREE char *cut = reading_of("\xff\xfeq\0\n\0\x3d\xd8", 8);

    expect_text("little-endian", little, "[{\"q\":\"\xf0\x9f\x98\x80\"}]");
    expect_text("big-endian", big, "[{\"q\":\"\xc3\xa9\"}]");
    expect_text("half a pair", cut, "f:2: malformed UTF-16");
}

TEST(errors_name_the_line)
{
    static const char *const cases[][2] = {
        {"a: 1\n---\nb:\n  c: 1\n d: 2", "f:5: "},
        {"a:\n\tb: 1", "f:2: a tab cannot indent"},
        {"a: 1\nb: *nowhere", "f:2: the alias '*nowhere'"},
        {"a: &x [*x]", "f:1: the alias '*x'"},
        {"kind: A\nx: 1\nkind: B", "f:3: 'kind' is given twice"},
        {"a: 1\nb: caf\xe9\n", "f:2: "},
        {"a: \"\\0\"", "f:1: a string holds a NUL"},
        {"{\"a\": 1}\n{\"b\": 1,\n \"c\" 2}", "f:3: "},
        {"{\"a\":\n[1, 2}", "f:2: "},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        AUTO_FREE char *reading = reading_of(cases[i][0], strlen(cases[i][0]));

        expect_within(cases[i][0], reading, cases[i][1]);
    }
}

TEST(nesting_and_aliases_have_limits)
{
    SCOPED(text) struct text deep = {0}, bomb = {0};

    for (int i = 0; i < 200000; i++)
        text_add_char(&deep, i < 100000 ? '[' : ']');
    text_add(&bomb, "l0: &l0 [x, x]\n");
    for (int i = 1; i < 60; i++)
        text_printf(&bomb, "l%d: &l%d [*l%d, *l%d]\n", i, i, i - 1, i - 1);

    AUTO_FREE char *too_deep = reading_of(deep.bytes, deep.length);
    AUTO_FREE char *too_many = reading_of(bomb.bytes, bomb.length);

    expect_text("nesting", too_deep, "f:1: values are nested more than 100 deep");
    expect_within("aliases", too_many, "aliases expand to more than 1000000 values");
}

TEST(one_odd_object_does_not_spoil_a_list_from_the_server)
{
    AUTO(json_reader) struct json_reader *reader = json_reader_new();
    SCOPED(arena) struct arena arena = {0};
    SCOPED(text) struct text list = {0};
    struct error err;

    text_add(&list, "{\"managedFields\":[{}],\"nul\":\"a\\u0000b\",\"deep\":");
    for (int i = 0; i < 10000; i++)
        text_add_char(&list, i < 5000 ? '[' : ']');
    text_add(&list, ",\"last\":1e400}");

    const struct doc *doc = json_read(reader, &arena, list.bytes, list.length, &err);

    assert_null(doc_get(doc, "managedFields"));
    assert_int_equal(strlen(str_or(doc_string(doc, "nul"), "")), 3);
    expect_text("what follows", doc_scalar(doc, "last"), "1e400");
    for (size_t length = 0; length < 60; length++)
        assert_null(json_read(reader, &arena, list.bytes, length, &err));
    assert_null(json_read(reader, &arena, "{} x", 4, &err));
    assert_null(json_read(reader, &arena, "[01]", 4, &err));
}

RUN_TESTS(cmocka_unit_test(files_are_read_as_kubectl_reads_them),
          cmocka_unit_test(utf16_is_read_in_both_byte_orders),
          cmocka_unit_test(errors_name_the_line), cmocka_unit_test(nesting_and_aliases_have_limits),
          cmocka_unit_test(one_odd_object_does_not_spoil_a_list_from_the_server))
