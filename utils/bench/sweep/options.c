/* The options that both programs take. */
#include "sweep.h"

#include <err.h>
#include <stdlib.h>
#include <string.h>

const sweep_options sweep_defaults = {
    .sizes = "0-64M", .seconds = 5e-3, .samples = 5, .memory = 1UL << 30U, .noise = 0.1};

const char sweep_options_help[] =
    "  --format FORMAT          table, csv or json (table)\n"
    "  --list                   print the curves; a CURVE is a name or a pattern such as 'tag_*'\n"
    "  --sizes LIST             sizes and ranges, such as 8,100u,4K-1M, where u is unaligned (0-64M)\n"
    "  --time MILLISECONDS      what the samples of one point take together (5)\n"
    "  --samples COUNT          passes over the sizes of a curve (5)\n"
    "  --memory SIZE            leave out sizes whose buffers, on all ranks together, exceed this (1G)\n"
    "  --check                  list where larger is faster or throughput drops by 20%, and then exit with 3\n"
    "  --noise PERCENT          how much faster a larger size may be (10)\n"
    "  --read FILE              print or check saved JSON instead of measuring\n";

static double parse_number(const char *option, const char *text, double least, double most, bool whole)
{
    char *end;
    const double number = strtod(text, &end);
    if (end == text || *end || !(number >= least && number <= most) || (whole && number != (int)number))
        errx(SWEEP_EXIT_USAGE, "%s takes a %snumber from %g to %g, not '%s'", option, whole ? "whole " : "", least,
             most, text);
    return number;
}

static sweep_format parse_format(const char *text)
{
    static const char *const names[] = {[SWEEP_TABLE] = "table", [SWEEP_CSV] = "csv", [SWEEP_JSON] = "json"};
    for (size_t index = 0; index < SWEEP_COUNT(names); index++)
        if (strcmp(names[index], text) == 0)
            return (sweep_format)index;
    errx(SWEEP_EXIT_USAGE, "--format takes table, csv or json, not '%s'", text);
}

static size_t parse_memory(const char *text)
{
    size_t size;
    const char *rest = text;
    if (!sweep_parse_size(&rest, &size) || *rest)
        errx(SWEEP_EXIT_USAGE, "--memory takes a size such as 512M, not '%s'", text);
    return size;
}

void sweep_take_option(sweep_options *options, int option, const char *value)
{
    switch (option) {
    case SWEEP_OPTION_FORMAT:
        options->format = parse_format(value);
        break;
    case SWEEP_OPTION_SIZES:
        sweep_check_sizes(value);
        options->sizes = value;
        break;
    case SWEEP_OPTION_TIME:
        options->seconds = parse_number("--time", value, 0, 60000, false) / 1e3;
        break;
    case SWEEP_OPTION_SAMPLES:
        options->samples = (int)parse_number("--samples", value, 1, 1000, true);
        break;
    case SWEEP_OPTION_MEMORY:
        options->memory = parse_memory(value);
        break;
    case SWEEP_OPTION_CHECK:
        options->check = true;
        break;
    case SWEEP_OPTION_NOISE:
        options->noise = parse_number("--noise", value, 0, 99, false) / 100;
        break;
    case SWEEP_OPTION_READ:
        options->saved = value;
        break;
    case SWEEP_OPTION_LIST:
        options->list = true;
        break;
    default:
        errx(SWEEP_EXIT_USAGE, "--help lists the options");
    }
}
