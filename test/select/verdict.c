/* Random jobs, played out on the table alone, against a plain search over every pair of ranks. */
#include "select/verdict.h"
#include "../harness/tap.h"

#include <string.h>

enum { JOBS = 3000, RANKS_MAX = 9, COMPONENTS = 4 };

static const char *const names[COMPONENTS] = {"a", "b", "c", "d"};

/* What one rank would find if it opened one component. */
typedef struct truth {
    bool known, offered, opens, local;
    int best, score;
    const char *fabric;
} truth;

typedef struct job {
    int ranks;
    uint32_t network[RANKS_MAX], host[RANKS_MAX];
    truth truths[RANKS_MAX][COMPONENTS];
} job;

static int below(tap_generator *generator, int bound)
{
    return (int)tap_random_below(generator, (uint64_t)bound);
}

/* Few values, so that ties and classes of several ranks are common. */
static void draw_job(tap_generator *generator, job *made)
{
    made->ranks = 2 + below(generator, RANKS_MAX - 1);
    const int networks = 1 + below(generator, 4);
    const int local_component = below(generator, COMPONENTS);
    for (int rank = 0; rank < made->ranks; rank++) {
        made->network[rank] = below(generator, 8) ? (uint32_t)below(generator, networks) : CP_ALONE;
        made->host[rank] = below(generator, 4) ? made->network[rank] : (uint32_t)below(generator, networks);
        if (rank && below(generator, 2)) {
            memcpy(made->truths[rank], made->truths[below(generator, rank)], sizeof made->truths[rank]);
            continue;
        }
        for (int component = 0; component < COMPONENTS; component++) {
            truth *fact = &made->truths[rank][component];
            fact->known = !rank || below(generator, 10);
            fact->offered = fact->known && below(generator, 10);
            fact->opens = below(generator, 10);
            fact->local = component == local_component;
            fact->best = below(generator, 5);
            fact->score = below(generator, fact->best + 1);
            fact->fabric = below(generator, 10) ? "main" : "other";
        }
    }
}

/* The winner if everything were open. */
static int expected_choice(const job *played, int a, int b)
{
    int winner = CP_NO_ROW;
    for (int component = 0, best = -1; component < COMPONENTS; component++) {
        const truth *one = &played->truths[a][component];
        const truth *other = &played->truths[b][component];
        const int score = one->score < other->score ? one->score : other->score;
        if (one->offered && other->offered && one->opens && other->opens && one->fabric == other->fabric &&
            (!one->local || (played->network[a] == played->network[b] && played->network[a] != CP_ALONE)) &&
            score > best) {
            winner = component;
            best = score;
        }
    }
    return winner;
}

static cp_bytes stance_of(cp_stance_buffer *buffer, const truth *fact, bool tried)
{
    const unsigned flags = fact->local ? CP_STANCE_LOCAL : 0;
    if (!fact->offered)
        return cp_stance_make(buffer, CP_STANCE_ABSENT, 0, 0, "withheld", "");
    if (!tried)
        return cp_stance_make(buffer, CP_STANCE_OFFERED, fact->best, flags, "", "");
    if (!fact->opens)
        return cp_stance_make(buffer, CP_STANCE_FAILED, 0, flags, "refused", "");
    return cp_stance_make(buffer, CP_STANCE_OPENED, fact->score, fact->local ? flags : CP_STANCE_NETWORK, fact->fabric,
                          "detail");
}

static void publish_offers(const job *played, cp_table *table, cp_column *places)
{
    cp_column offers = {};
    for (int rank = 0; rank < played->ranks; rank++) {
        const cp_place place = {played->network[rank], played->host[rank]};
        CHECK_OK(cp_column_add(places, (cp_bytes){&place, sizeof place}));
        cp_writer offer = {};
        cp_stance_buffer buffer;
        for (int component = COMPONENTS - 1; component >= 0; component--)
            if (played->truths[rank][component].known)
                cp_offer_write(&offer, names[component], stance_of(&buffer, &played->truths[rank][component], false));
        CHECK_OK(cp_column_add(&offers, cp_written(&offer)));
        cp_writer_free(&offer);
    }
    CHECK_OK(cp_table_build(table, &offers, places));
    cp_column_free(&offers);
}

static cp_survey survey_of(const cp_table *table)
{
    cp_survey survey;
    CHECK_OK(cp_verdict_survey(table, &survey));
    return survey;
}

static cp_survey play(const job *played, cp_table *table, cp_column *places)
{
    publish_offers(played, table, places);
    cp_survey survey;
    while ((survey = survey_of(table)).next_row != CP_NO_ROW) {
        CHECK(!table->rows[survey.next_row].tried);
        table->rows[survey.next_row].tried = true;
        cp_column stances = {};
        cp_stance_buffer buffer;
        for (int rank = 0; rank < played->ranks; rank++)
            CHECK_OK(cp_column_add(&stances, stance_of(&buffer, &played->truths[rank][survey.next_row], true)));
        CHECK_OK(cp_table_update(table, survey.next_row, &stances));
    }
    cp_table_seal(table);
    return survey;
}

static void check_pair(const job *played, const cp_table *table, int a, int b)
{
    cp_route there[COMPONENTS];
    cp_route back[COMPONENTS];
    const int count = cp_verdict_routes(table, a, b, there, COMPONENTS);
    CHECK_EQUAL(cp_verdict_routes(table, b, a, back, COMPONENTS), count);
    CHECK_EQUAL(cp_verdict_routes(table, a, b, nullptr, 0), count);
    const int expected = expected_choice(played, a, b);
    CHECK(expected != CP_NO_ROW);
    CHECK_TEXT(there[0].component, names[expected]);
    for (int i = 0; i < count; i++) {
        CHECK_TEXT(back[i].component, there[i].component);
        CHECK_EQUAL(back[i].score, there[i].score);
        CHECK_COMPARE(there[i].score, <=, there[0].score);
        CHECK_EQUAL(there[i].chosen, i == 0);
        CHECK_EQUAL(there[i].reason[0] == '\0', i == 0);
    }
}

/* Whether two ranks of one host use a network, though both offer a local component, which cannot join them. */
static bool has_fallen(const job *played, const cp_table *table, int a, int b)
{
    if (played->host[a] != played->host[b] || played->host[a] == CP_ALONE ||
        played->truths[a][expected_choice(played, a, b)].local)
        return false;
    for (int row = 0; row < COMPONENTS; row++) {
        cp_route route;
        cp_verdict_route(table, a, b, row, &route);
        if (played->truths[a][row].local && played->truths[a][row].offered && played->truths[b][row].offered)
            return route.score < 0;
    }
    return false;
}

static void check_fallen_pair(const job *played, const cp_table *table, cp_rank_pair named)
{
    cp_rank_pair lowest = {0, 0};
    for (int a = 0; a < played->ranks; a++)
        for (int b = a + 1; b < played->ranks && lowest.a == lowest.b; b++)
            if (has_fallen(played, table, a, b))
                lowest = (cp_rank_pair){a, b};
    CHECK_EQUAL(named.a, lowest.a);
    CHECK_EQUAL(named.b, lowest.b);
}

static void both_ends_choose_what_opening_everything_would(void)
{
    tap_generator generator = tap_generator_for(0);
    int uncovered = 0;
    int spared_a_component = 0;
    for (int round = 0; round < JOBS; round++) {
        job played;
        draw_job(&generator, &played);
        cp_table table = {};
        cp_column places = {};
        const cp_survey survey = play(&played, &table, &places);
        const cp_rank_pair pair = survey.uncovered;
        if (pair.a != pair.b) {
            CHECK_EQUAL(expected_choice(&played, pair.a, pair.b), CP_NO_ROW);
            uncovered++;
        }
        for (int a = 0; a < played.ranks && pair.a == pair.b; a++)
            for (int b = 0; b < a; b++)
                check_pair(&played, &table, a, b);
        spared_a_component += pair.a == pair.b && !table.rows[0].tried;
        if (pair.a == pair.b)
            check_fallen_pair(&played, &table, survey.fallen);
        cp_table_free(&table);
        cp_column_free(&places);
    }
    CHECK(uncovered > JOBS / 100 && uncovered < JOBS / 2);
    CHECK_COMPARE(spared_a_component, >, JOBS / 100);
}

/* A look at each pair of these hosts would outlast the test's time limit. */
static void many_hosts_are_one_class_and_are_not_paired_up(void)
{
    enum { HOSTS = 100000 };
    cp_writer offer = {};
    cp_stance_buffer buffer;
    cp_offer_write(&offer, "far", cp_stance_make(&buffer, CP_STANCE_OPENED, 1, CP_STANCE_NETWORK, "ip", ""));
    cp_offer_write(&offer, "near", cp_stance_make(&buffer, CP_STANCE_OFFERED, 2, CP_STANCE_LOCAL, "", ""));
    cp_column offers = {};
    cp_column places = {};
    for (uint32_t rank = 0; rank < 2 * HOSTS; rank++) {
        CHECK_OK(cp_column_add(&offers, cp_written(&offer)));
        CHECK_OK(cp_column_add(&places, (cp_bytes){&(cp_place){rank / 2, rank / 2}, sizeof(cp_place)}));
    }
    cp_table table = {};
    CHECK_OK(cp_table_build(&table, &offers, &places));
    CHECK_EQUAL(table.classes.count, 1);
    CHECK_EQUAL(survey_of(&table).next_row, 1);
    cp_table_free(&table);
    cp_column_free(&places);
    cp_column_free(&offers);
    cp_writer_free(&offer);
}

int main(void)
{
    TAP_CASE(both_ends_choose_what_opening_everything_would);
    TAP_CASE(many_hosts_are_one_class_and_are_not_paired_up);
    return tap_done();
}
