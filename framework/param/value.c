#include "param/value.h"

#include "param/number.h"
#include "param/text.h"
#include "util/error.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define TOO_LONG "is longer than 8192 bytes"

static int count_choices(const cp_param_spec *spec)
{
    int count = 0;
    size_t length;
    for (const char *cursor = spec->choices; cp_next_item(&cursor, ", ", &length);)
        count++;
    return count;
}

static int64_t all_flags(const cp_param_spec *spec)
{
    return INT64_MAX >> (CP_PARAM_FLAGS_MAX - count_choices(spec));
}

static const char *parse_boolean(const char *text, int64_t *number)
{
    *number = cp_find_item("true,yes,on,1,y,t,enabled", text, strlen(text)) >= 0;
    return *number || cp_find_item("false,no,off,0,n,f,disabled", text, strlen(text)) >= 0 ? nullptr
                                                                                           : "is not a boolean";
}

static const char *parse_flags(const cp_param_spec *spec, const char *text, int64_t *number)
{
    bool none = false;
    size_t length;
    for (const char *item; (item = cp_next_item(&text, ",|" CP_BLANKS, &length));) {
        const int index = cp_find_item(spec->choices, item, length);
        if (index >= 0)
            *number |= INT64_C(1) << index;
        else if (!cp_find_item("all", item, length))
            *number = all_flags(spec);
        else if (!cp_find_item("none", item, length))
            none = true;
        else
            return "names something that is not a choice";
    }
    return none && *number ? "has both none and a choice" : nullptr;
}

static const char *parse_scalar(const cp_param_spec *spec, const char *text, cp_value *value)
{
    if (!*text && spec->type != CP_PARAM_FLAGS)
        return "is empty";
    switch (spec->type) {
    case CP_PARAM_BOOLEAN:
        return parse_boolean(text, &value->number);
    case CP_PARAM_FRACTION:
        return cp_real_parse(text, &value->real);
    case CP_PARAM_ENUM:
        value->number = cp_find_item(spec->choices, text, strlen(text));
        return value->number < 0 ? "is not a choice" : nullptr;
    case CP_PARAM_FLAGS:
        return parse_flags(spec, text, &value->number);
    default:
        return cp_number_parse(spec, text, &value->number);
    }
}

static void format_choices(const cp_param_spec *spec, int64_t number, char *text, size_t size)
{
    const bool flags = spec->type == CP_PARAM_FLAGS;
    if (flags && (!number || number == all_flags(spec))) {
        snprintf(text, size, "%s", number ? "all" : "none");
        return;
    }
    text[0] = '\0';
    const char *cursor = spec->choices, *item;
    size_t length, used = 0;
    for (int index = 0; used < size && (item = cp_next_item(&cursor, ", ", &length)); index++)
        if (flags ? number >> index & 1 : number == index)
            used += (size_t)snprintf(text + used, size - used, "%s%.*s", used ? "," : "", (int)length, item);
}

void cp_value_format(const cp_param_spec *spec, const cp_value *value, char *text, size_t size)
{
    if (spec->type == CP_PARAM_BOOLEAN)
        stpcpy(text, value->number ? "true" : "false");
    else if (spec->type == CP_PARAM_FRACTION)
        cp_real_format(value->real, text);
    else if (spec->type == CP_PARAM_ENUM || spec->type == CP_PARAM_FLAGS)
        format_choices(spec, value->number, text, size);
    else
        cp_number_format(spec->type, value->number, text);
}

static bool has_range(cp_param_type type)
{
    return type == CP_PARAM_INTEGER || type == CP_PARAM_SIZE || type == CP_PARAM_FRACTION || type == CP_PARAM_DURATION;
}

static bool is_below(const cp_value *a, const cp_value *b)
{
    return a->number < b->number || a->real < b->real;
}

static bool in_range(const cp_param_spec *spec, const cp_value *value)
{
    if (!has_range(spec->type))
        return true;
    cp_value min = {}, max = {};
    if (spec->min)
        parse_scalar(spec, spec->min, &min);
    if (spec->max)
        parse_scalar(spec, spec->max, &max);
    const bool has_min = spec->min || spec->type == CP_PARAM_SIZE || spec->type == CP_PARAM_DURATION;
    return !(has_min && is_below(value, &min)) && !(spec->max && is_below(&max, value));
}

bool cp_expand_home(const char *path, size_t length, char *expanded, size_t size)
{
    const char *home = path[0] == '~' && (length == 1 || path[1] == '/') ? getenv("HOME") : nullptr;
    const bool at_home = home && home[0] == '/';
    return (size_t)snprintf(expanded, size, "%s%.*s", at_home ? home : "", (int)length - at_home, path + at_home) <
           size;
}

/* Empty entries go, because elsewhere they would mean the working directory. */
static const char *parse_paths(const char *text, char *paths, size_t size)
{
    size_t length, used = 0;
    paths[0] = '\0';
    for (const char *path; (path = cp_next_item(&text, ":", &length)); used += strlen(paths + used)) {
        if (used)
            paths[used++] = ':';
        if (!cp_expand_home(path, length, paths + used, size - used))
            return TOO_LONG;
    }
    return nullptr;
}

/* Job scripts and container files often leave a pair of quotes in a variable. */
static const char *strip(char *text)
{
    text = cp_trim(text);
    if (!cp_is_quoted(text))
        return text;
    text[strlen(text) - 1] = '\0';
    return cp_trim(text + 1);
}

static const char *parse(const cp_param_spec *spec, const char *text, bool bounded, cp_value *value, char *standard,
                         size_t size)
{
    if (strnlen(text, size) == size)
        return TOO_LONG;
    if (spec->type == CP_PARAM_PATHS)
        return parse_paths(text, standard, size);
    stpcpy(standard, text);
    if (spec->type == CP_PARAM_STRING)
        return nullptr;
    const char *fault = parse_scalar(spec, strip(standard), value);
    if (fault)
        return fault;
    if (bounded && !in_range(spec, value))
        return "is out of range";
    cp_value_format(spec, value, standard, size);
    return nullptr;
}

cp_status cp_value_parse(const cp_param_spec *spec, const char *text, bool bounded, cp_value *value, const char **fault)
{
    char standard[CP_PARAM_VALUE_MAX + 1];
    *value = (cp_value){};
    *fault = parse(spec, text, bounded, value, standard, sizeof standard);
    if (*fault)
        return CP_ERR_PARAMETER;
    value->text = strdup(standard);
    return value->text ? CP_OK : cp_fail_memory("a parameter's value");
}

const char *cp_value_spec_fault(const cp_param_spec *spec)
{
    if ((unsigned)spec->type > CP_PARAM_PATHS || (unsigned)spec->level > CP_LEVEL_DEVELOPER)
        return "has an unknown type or level";
    if (spec->flags & ~(unsigned)(CP_PARAM_WIRE | CP_PARAM_JOB))
        return "has an unknown flag";
    if (spec->type == CP_PARAM_DURATION && spec->unit && !cp_is_time_unit(spec->unit))
        return "has a unit that is not one of time (ns, us, ms, s, min, h, d)";
    if ((spec->type == CP_PARAM_ENUM || spec->type == CP_PARAM_FLAGS) && !count_choices(spec))
        return "has no choices";
    if (spec->type == CP_PARAM_FLAGS && count_choices(spec) > CP_PARAM_FLAGS_MAX)
        return "has more than 63 flags";
    cp_value bound = {};
    if (has_range(spec->type) &&
        ((spec->min && parse_scalar(spec, spec->min, &bound)) || (spec->max && parse_scalar(spec, spec->max, &bound))))
        return "has a bound that is not of its type";
    return nullptr;
}

static void describe_bounds(const cp_param_spec *spec, const char *noun, char *text, size_t size)
{
    const char *const written[] = {spec->min, spec->max};
    char bounds[2][CP_NUMBER_TEXT_MAX] = {"", ""};
    for (int i = 0; i < 2; i++) {
        cp_value bound = {};
        if (written[i] && !parse_scalar(spec, written[i], &bound))
            cp_value_format(spec, &bound, bounds[i], sizeof bounds[i]);
    }
    if (spec->min && spec->max)
        snprintf(text, size, "%s from %s to %s", noun, bounds[0], bounds[1]);
    else if (spec->min || spec->max)
        snprintf(text, size, "%s of at %s %s", noun, spec->min ? "least" : "most", bounds[!spec->min]);
    else
        snprintf(text, size, "%s", noun);
}

void cp_param_describe_range(const cp_param_spec *spec, char *text, size_t size)
{
    static const char *const nouns[] = {[CP_PARAM_BOOLEAN] = "true or false",
                                        [CP_PARAM_INTEGER] = "an integer",
                                        [CP_PARAM_SIZE] = "a size",
                                        [CP_PARAM_FRACTION] = "a fraction",
                                        [CP_PARAM_DURATION] = "a duration",
                                        [CP_PARAM_ENUM] = "one of ",
                                        [CP_PARAM_STRING] = "any text",
                                        [CP_PARAM_FLAGS] = "none, all, or any of ",
                                        [CP_PARAM_PATHS] = "colon-separated paths"};
    const bool has_choices = spec->type == CP_PARAM_ENUM || spec->type == CP_PARAM_FLAGS;
    if (has_range(spec->type))
        describe_bounds(spec, nouns[spec->type], text, size);
    else
        snprintf(text, size, "%s%s", nouns[spec->type], has_choices ? spec->choices : "");
}
