#include "param/number.h"

#include "param/text.h"

#include <float.h>
#include <inttypes.h>
#include <locale.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPONENT_MAX 100000
#define SECOND INT64_C(1000000000)

typedef struct unit {
    const char *names; /* Comma-separated. The first is the one that is written. */
    int64_t factor;
} unit;

static const unit size_units[] = {{"PiB,p,pb,pi", INT64_C(1) << 50},
                                  {"TiB,t,tb,ti", INT64_C(1) << 40},
                                  {"GiB,g,gb,gi", 1 << 30},
                                  {"MiB,m,mb,mi", 1 << 20},
                                  {"KiB,k,kb,ki", 1 << 10},
                                  {"b,byte,bytes", 1},
                                  {nullptr, 0}};

static const unit time_units[] = {{"s,sec,secs,second,seconds", SECOND},
                                  {"ms,msec", 1000000},
                                  {"us,usec,\xc2\xb5s,\xce\xbcs", 1000},
                                  {"ns,nsec", 1},
                                  {"min,m,mins,minute,minutes", 60 * SECOND},
                                  {"h,hour,hours", 3600 * SECOND},
                                  {"d,day,days", 86400 * SECOND},
                                  {nullptr, 0}};

/* digits * 10^exponent, followed by a suffix. */
typedef struct decimal {
    bool negative;
    bool maybe_grouped; /* Like 1.000, which is a thousand in much of the world. */
    bool truncated;     /* Digits were dropped that were not zero. */
    uint64_t digits;
    long exponent;
    const char *suffix;
} decimal;

static bool is_infinite(const char *text)
{
    return cp_find_item("inf,infinity,infinite,unlimited", text, strlen(text)) >= 0;
}

static void scan_digits(const char *text, size_t count, bool after_point, decimal *number)
{
    for (size_t i = 0; i < count; i++) {
        if (number->digits < UINT64_MAX / 10) {
            number->digits = number->digits * 10 + (uint64_t)(text[i] - '0');
            number->exponent -= after_point;
        } else {
            number->truncated |= text[i] != '0';
            number->exponent += !after_point;
        }
    }
}

static const char *scan_exponent(const char *text, decimal *number)
{
    if (cp_ascii_lower(*text) != 'e')
        return text;
    const char *digit = text + 1 + (text[1] == '-' || text[1] == '+');
    if (!strspn(digit, CP_DIGITS))
        return text;
    long exponent = 0;
    for (; *digit >= '0' && *digit <= '9'; digit++)
        if (exponent < EXPONENT_MAX)
            exponent = exponent * 10 + (*digit - '0');
    number->exponent += text[1] == '-' ? -exponent : exponent;
    return digit;
}

static const char *scan(const char *text, decimal *number)
{
    *number = (decimal){.negative = *text == '-'};
    text += *text == '-' || *text == '+';
    if (text[0] == '0' && cp_ascii_lower(text[1]) == 'x' && cp_hex_digit(text[2]) >= 0) {
        for (text += 2; cp_hex_digit(*text) >= 0; text++) {
            if (number->digits >> 60)
                return "is too large";
            number->digits = number->digits << 4 | (uint64_t)cp_hex_digit(*text);
        }
    } else {
        const size_t whole = strspn(text, CP_DIGITS);
        const bool point = text[whole] == '.';
        const size_t decimals = point ? strspn(text + whole + 1, CP_DIGITS) : 0;
        if (text[whole] == ',' && strspn(text + whole + 1, CP_DIGITS))
            return "has a comma, which is ambiguous (write a decimal point, and no thousands separator)";
        if (!whole && !decimals)
            return "is not a number";
        scan_digits(text, whole, false, number);
        scan_digits(text + whole + point, decimals, true, number);
        number->maybe_grouped = decimals == 3 && whole >= 1 && whole <= 3 && *text != '0';
        text = scan_exponent(text + whole + point + decimals, number);
    }
    number->suffix = text + strspn(text, CP_BLANKS);
    return nullptr;
}

static int64_t factor_of(const unit *units, const char *suffix)
{
    for (; units->names; units++)
        if (cp_find_item(units->names, suffix, strlen(suffix)) >= 0)
            return units->factor;
    return 0;
}

bool cp_is_time_unit(const char *name)
{
    return factor_of(time_units, name);
}

/* Exact, since a double loses the low bits of a large size. */
static const char *scale(const decimal *written, int64_t factor, bool may_round, int64_t *number)
{
    const unsigned __int128 limit = (unsigned __int128)INT64_MAX + written->negative;
    unsigned __int128 value = (unsigned __int128)written->digits * (uint64_t)factor;
    bool inexact = written->truncated, round_up = false;
    long exponent = written->exponent;
    for (; exponent > 0 && value && value <= limit; exponent--)
        value *= 10;
    for (; exponent < 0 && (value || round_up); exponent++) {
        inexact |= value % 10 != 0;
        round_up = value % 10 >= 5;
        value /= 10;
    }
    value += round_up;
    if (value > limit)
        return "is too large";
    if (inexact && !may_round)
        return "is not a whole number";
    if (inexact && !value)
        return "is too small to tell from zero";
    *number = (int64_t)(written->negative ? -(__int128)value : (__int128)value);
    return nullptr;
}

const char *cp_number_parse(const cp_param_spec *spec, const char *text, int64_t *number)
{
    if (is_infinite(text)) {
        *number = INT64_MAX;
        return nullptr;
    }
    decimal written;
    const char *fault = scan(text, &written);
    if (fault)
        return fault;
    const bool is_time = spec->type == CP_PARAM_DURATION;
    const char *implied = !is_time ? "b" : spec->unit ? spec->unit : "s";
    const int64_t factor = factor_of(is_time ? time_units : size_units, *written.suffix ? written.suffix : implied);
    if (!factor)
        return is_time ? "does not end in a unit of time (ns, us, ms, s, min, h, d)"
                       : "does not end in a digit or a unit (k, M, G, T, P)";
    if (factor == 1 && written.maybe_grouped)
        return "has a point that may be a thousands separator (leave it out)";
    return scale(&written, factor, factor > 1 && spec->type != CP_PARAM_INTEGER, number);
}

const char *cp_real_parse(const char *text, double *real)
{
    if (is_infinite(text)) {
        *real = INFINITY;
        return nullptr;
    }
    decimal written;
    const char *fault = scan(text, &written);
    if (fault)
        return fault;
    const bool percent = !strcmp(written.suffix, "%");
    if (*written.suffix && !percent)
        return "does not end in a digit or %";
    /* With no decimal point, the locale has no say. */
    char plain[2 * CP_NUMBER_TEXT_MAX];
    snprintf(plain, sizeof plain, "%" PRIu64 "e%ld", written.digits, written.exponent - (percent ? 2 : 0));
    const double magnitude = strtod(plain, nullptr);
    if (isinf(magnitude))
        return "is too large";
    if (magnitude == 0 && written.digits)
        return "is too small to tell from zero";
    *real = written.negative && written.digits ? -magnitude : magnitude;
    return nullptr;
}

void cp_number_format(cp_param_type type, int64_t number, char text[CP_NUMBER_TEXT_MAX])
{
    if (number == INT64_MAX) {
        stpcpy(text, "inf");
        return;
    }
    const unit *chosen = type == CP_PARAM_DURATION ? time_units : size_units;
    while (number % chosen->factor)
        chosen++;
    if (type == CP_PARAM_DURATION || (type == CP_PARAM_SIZE && number && chosen->factor > 1))
        snprintf(text, CP_NUMBER_TEXT_MAX, "%" PRId64 "%.*s", number / chosen->factor, (int)strcspn(chosen->names, ","),
                 chosen->names);
    else
        snprintf(text, CP_NUMBER_TEXT_MAX, "%" PRId64, number);
}

void cp_real_format(double real, char text[CP_NUMBER_TEXT_MAX])
{
    const locale_t plain = newlocale(LC_ALL_MASK, "C", (locale_t)0);
    const locale_t hosts = uselocale(plain);
    for (int precision = DBL_DIG; precision <= DBL_DECIMAL_DIG; precision++) {
        snprintf(text, CP_NUMBER_TEXT_MAX, "%.*g", precision, real);
        if (strtod(text, nullptr) == real)
            break;
    }
    uselocale(hosts);
    if (plain)
        freelocale(plain);
}
