/* CSV in and out. */
#include "format/csv.h"
#include "testing.h"

/* Each row as "line:name|gpus ", or the error. */
static void read_all(struct text *out, const char *bytes, size_t length)
{
    struct error err;
    AUTO(csv) struct csv *csv = csv_parse("f", bytes, length, &err);

    while (csv && csv_next(csv))
        text_printf(out, "%u:%s|%s ", csv_line(csv), csv_cell(csv, csv_column(csv, "job_name")),
                    csv_number(csv, csv_column(csv, "gpus")));
    if (!csv || !csv_finish(csv, &err))
        text_add(out, err.message);
}

TEST(it_reads_what_spreadsheets_save)
{
    static const struct {
        const char *claim, *file, *rows;
    } cases[] = {
        {"a clean file", "job_name,gpus\na,0.5\nb,2", "2:a|0.5 3:b|2 "},
        {"a mark, CRLF and case", "\xef\xbb\xbfJob Name,GPUs\r\na,1\r\n", "2:a|1 "},
        {"bare CR", "job_name,gpus\ra,1\rb,2\r", "2:a|1 3:b|2 "},
        {"semicolons", "job_name;gpus\na,b;1,500\n", "2:a,b|1.500 "},
        {"a named separator", "sep=|\njob_name|gpus\na|1\n", "3:a|1 "},
        {"tabs", "gpus\tjob-name\n\t a \n", "2:a| "},
        {"quotes", "job_name,gpus\n \"a,\"\"\nb\" ,\"0,5\"\nc,\"1,500\"",
         "2:a,\"\nb|0.5 4:c|1,500 "},
        {"blank rows and columns", "\n,,\njob_name,gpus,,\n ,\na\nb,1,,,,\n", "5:a| 6:b|1 "},
        {"Latin-1", "job_name\ncaf\xe9\xa0\n", "2:caf\xc3\xa9| "},
        {"joined files", "job_name,gpus\na,1\njob_name,gpus\nb,2\n", "2:a|1 4:b|2 "},
        {"nothing", " \n", "f: it has no header"},
        {"a repeated heading", "a,A\n", "f:1: column 2 (a): the header has it twice"},
        {"a long row", "job_name,gpus\na,0,5\n", "f:2: column 3: the header has only 2 columns"},
        {"an open quote", "job_name\n\"a\nb\n",
         "f:2: column 1 (job_name): its quote is not closed within 4096 bytes"},
        {"a stray quote", "job_name\n\"a\"b\n",
         "f:2: column 1 (job_name): there is text after its closing quote"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text rows = {0};

        read_all(&rows, cases[i].file, strlen(cases[i].file));
        expect_text(cases[i].claim, text_string(&rows), cases[i].rows);
    }
}

TEST(what_it_writes_is_no_formula_and_reads_back)
{
    static const struct {
        const char *text, *cell, *read;
    } cases[] = {
        {"a-b", "a-b"},
        {"=1+1", "'=1+1"},
        {"@a,\"b\"", "\"'@a,\"\"b\"\"\""},
        {"'-1", "''-1"},
        {"'a", "'a"},
        {" +1", "\"' +1\"", " +1"},
        {"a;=1", "\"a;'=1\"", "a;'=1"},
        {"\t=1\n", "\\x09=1\\x0a", "\\x09=1\\x0a"},
    };

    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        SCOPED(text) struct text file = {0}, rows = {0};
        struct csv_writer writer = {&file};
        AUTO_FREE char *written = str_printf("job_name,gpus\n%s,-1\n", cases[i].cell);
        AUTO_FREE char *read = str_printf("2:%s|-1 ", str_or(cases[i].read, cases[i].text));

        text_add(&file, "job_name,gpus\n");
        csv_put_text(&writer, cases[i].text);
        csv_put_plain(&writer, "%d", -1);
        csv_end_row(&writer);
        expect_text("written", file.bytes, written);
        read_all(&rows, file.bytes, file.length);
        expect_text("read", rows.bytes, read);
    }
}

RUN_TESTS(cmocka_unit_test(it_reads_what_spreadsheets_save),
          cmocka_unit_test(what_it_writes_is_no_formula_and_reads_back))
