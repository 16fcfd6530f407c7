// The only C++ in allot: simdjson's on-demand parser, walked into a document tree.
#define SIMDJSON_EXCEPTIONS 0
#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <string_view>
#include <vector>

extern "C" {
#include "format/json.h"
}

namespace ondemand = simdjson::ondemand;
using simdjson::error_code;

struct json_reader {
    ondemand::parser parser;
    std::vector<char> padded;
};

namespace
{

constexpr std::array<int, UINT8_MAX + 1> depth_steps = [] {
    std::array<int, UINT8_MAX + 1> steps{};

    steps['{'] = steps['['] = 1;
    steps['}'] = steps[']'] = -1;
    return steps;
}();

size_t skip_digits(std::string_view text, size_t at)
{
    return std::min(text.find_first_not_of("0123456789", at), text.size());
}

// Numbers are checked here, not converted: simdjson refuses integers beyond 64 bits, which the API
// server does send.
bool is_number(std::string_view text)
{
    auto next_is = [&](size_t at, std::string_view any) {
        return at < text.size() && any.find(text[at]) != std::string_view::npos;
    };
    size_t start = next_is(0, "-") ? 1 : 0, end = skip_digits(text, start);

    if (end - start > 1 && text[start] == '0')
        return false;
    if (end > start && next_is(end, "."))
        end = skip_digits(text, start = end + 1);
    if (end > start && next_is(end, "eE"))
        end = skip_digits(text, start = end + (next_is(end + 1, "+-") ? 2 : 1));
    return end > start && end == text.size();
}

struct builder {
    struct arena *arena;
    uint32_t line; // 0 for input from the API server
    const char *counted_to;

    const char *copy(std::string_view text) const
    {
        char *string = arena_strndup(arena, text.data(), text.size());

        // A NUL would end the string early, and make different strings equal.
        if (std::strlen(string) != text.size())
            std::replace(string, string + text.size(), '\0', '\x1a');
        return string;
    }

    error_code members(ondemand::object object, doc *out, int depth)
    {
        for (auto result : object) {
            ondemand::field field;
            std::string_view key;
            doc *child;

            SIMDJSON_TRY(std::move(result).get(field));
            SIMDJSON_TRY(field.unescaped_key().get(key));
            if (key == "managedFields")
                continue;
            SIMDJSON_TRY(build(field.value(), &child, depth + 1));
            doc_append(out, copy(key), child);
        }
        if (line)
            doc_drop_repeated_keys(out);
        return simdjson::SUCCESS;
    }

    error_code elements(ondemand::array array, doc *out, int depth)
    {
        for (auto result : array) {
            ondemand::value element;
            doc *child;

            SIMDJSON_TRY(result.get(element));
            SIMDJSON_TRY(build(element, &child, depth + 1));
            doc_append(out, nullptr, child);
        }
        return simdjson::SUCCESS;
    }

    error_code atom(std::string_view token, doc *out) const
    {
        token = token.substr(0, token.find_last_not_of(" \t\r\n") + 1);
        if (token == "null")
            return simdjson::SUCCESS;
        out->type = token == "true" || token == "false" ? DOC_BOOL : DOC_NUMBER;
        if (out->type == DOC_NUMBER && !is_number(token))
            return simdjson::TAPE_ERROR;

        // Spreadsheets and scripts write whole numbers as 8.0.
        size_t point = token.find_last_not_of('0');

        out->text =
            copy(point < token.size() && token[point] == '.' ? token.substr(0, point) : token);
        return simdjson::SUCCESS;
    }

    error_code build(ondemand::value value, doc **result, int depth)
    {
        std::string_view token = value.raw_json_token(), string;
        doc *out = *result = doc_new(arena, DOC_NULL, nullptr);
        ondemand::object object;
        ondemand::array array;

        if (line) {
            line += static_cast<uint32_t>(std::count(counted_to, token.data(), '\n'));
            counted_to = token.data();
            out->line = line;
        }
        if (depth > DOC_MAX_DEPTH)
            return line ? simdjson::DEPTH_ERROR : simdjson::SUCCESS;
        switch (token.empty() ? '\0' : token[0]) {
        case '{':
            out->type = DOC_OBJECT;
            SIMDJSON_TRY(value.get_object().get(object));
            return members(object, out, depth);
        case '[':
            out->type = DOC_ARRAY;
            SIMDJSON_TRY(value.get_array().get(array));
            return elements(array, out, depth);
        case '"':
            out->type = DOC_STRING;
            SIMDJSON_TRY(value.get_string().get(string));
            out->text = copy(string);
            return simdjson::SUCCESS;
        default:
            return atom(token, out);
        }
    }
};

error_code parse(json_reader *reader, builder *tree, size_t length, doc **result)
{
    ondemand::document document;
    ondemand::value root;
    const char *rest;

    SIMDJSON_TRY(
        reader->parser.iterate(reader->padded.data(), length, reader->padded.size()).get(document));
    SIMDJSON_TRY(document.get_value().get(root));
    SIMDJSON_TRY(tree->build(root, result, 1));
    return document.current_location().get(rest) ? simdjson::SUCCESS : simdjson::TAPE_ERROR;
}

} // namespace

size_t json_value_length(const char *bytes, size_t length)
{
    size_t start = std::string_view(bytes, length).find_first_not_of(" \t\r\n");
    int64_t depth = 0, outside_string = 1;

    if (start == std::string_view::npos || depth_steps[static_cast<uint8_t>(bytes[start])] != 1)
        return 0;
    // Quotes and brackets come too irregularly to branch on.
    for (size_t i = start; i < length; i++) {
        auto c = static_cast<uint8_t>(bytes[i]);

        if (c == '\\' && outside_string == 0)
            i++;
        outside_string ^= static_cast<int64_t>(c == '"');
        depth += outside_string * depth_steps[c];
        if (depth == 0)
            return i + 1;
    }
    return 0;
}

struct json_reader *json_reader_new(void)
{
    return new json_reader();
}

void json_reader_free(struct json_reader *reader)
{
    delete reader;
}

struct doc *json_read_numbered(struct json_reader *reader, struct arena *arena, const char *bytes,
                               size_t length, uint32_t first_line, struct error *err)
{
    // One large list must not pin its buffers for the life of the process.
    constexpr size_t kept_bytes = size_t{1} << 20;
    doc *result = nullptr;

    if (reader->padded.size() > kept_bytes && length < kept_bytes / 8)
        *reader = json_reader();
    if (reader->padded.size() < length + simdjson::SIMDJSON_PADDING)
        reader->padded.resize(length + simdjson::SIMDJSON_PADDING);
    std::fill_n(std::copy_n(bytes, length, reader->padded.data()), simdjson::SIMDJSON_PADDING, ' ');

    // The parser trusts brackets to balance, and would read past the end if they did not.
    builder tree{arena, first_line, reader->padded.data()};
    error_code code = json_value_length(bytes, length) ? parse(reader, &tree, length, &result)
                                                       : simdjson::INCOMPLETE_ARRAY_OR_OBJECT;

    if (code == simdjson::SUCCESS)
        return result;
    error_set(err, "malformed JSON: %s", simdjson::error_message(code));
    return nullptr;
}

struct doc *json_read(struct json_reader *reader, struct arena *arena, const char *bytes,
                      size_t length, struct error *err)
{
    return json_read_numbered(reader, arena, bytes, length, 0, err);
}
