/* Heat spreads over a square plate whose top edge is hot:  commparams_run -n 4 stencil [SIDE [STEPS]]
 *
 * Each rank has a band of rows. Before each step it puts its outer rows into its neighbours' halo rows, between two
 * fences. Rank 0 prints the mean temperature and a checksum of all bits, which do not depend on the number of ranks. */
#include <commparams/window.h>

#include <err.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE_MAX = 1 << 14, STEPS_MAX = 1 << 30, HOT = 100 };

/* A window holds two grids that take turns as old and new. Each has a halo row above and below, and a cold edge. */
typedef struct band {
    int rank, ranks;
    size_t side;
    double *cells;
    cp_window *window;
} band;

static void check(cp_status status)
{
    if (status < 0)
        errx(1, "%s", cp_last_error());
}

static size_t number(const char *text, long most)
{
    char *end;
    const long value = strtol(text, &end, 10);
    if (*end || value < 1 || value > most)
        errx(2, "'%s' is not a number from 1 to %ld", text, most);
    return (size_t)value;
}

static size_t first_row(const band *own, int rank)
{
    return own->side * (size_t)rank / (size_t)own->ranks;
}

static size_t rows_of(const band *own, int rank)
{
    return first_row(own, rank + 1) - first_row(own, rank);
}

/* Where a row starts in that rank's window, in cells. Its own rows count from 1. */
static size_t row_at(const band *own, int rank, size_t grid, size_t row)
{
    return (grid * (rows_of(own, rank) + 2) + row) * (own->side + 2);
}

static double *own_row(const band *own, size_t grid, size_t row)
{
    return own->cells + row_at(own, own->rank, grid, row);
}

static void open_band(band *own, cp_device *device)
{
    const cp_window_options options = {CP_STRUCT(cp_window_options), .flavor = CP_WINDOW_ALLOCATE,
                                       .size = row_at(own, own->rank, 2, 0) * sizeof(double),
                                       .disp_unit = sizeof(double)};
    cp_window_info info = {CP_STRUCT(cp_window_info)};
    check(cp_window_open(cp_device_group(device), &options, &own->window));
    check(cp_window_query(own->window, &info));
    own->cells = info.base;
    for (size_t column = 1; own->rank == 0 && column <= own->side; column++)
        own_row(own, 0, 0)[column] = own_row(own, 1, 0)[column] = HOT;
}

static void exchange_halos(const band *own, size_t grid)
{
    const size_t bytes = (own->side + 2) * sizeof(double);
    const int above = own->rank - 1;
    const int below = own->rank + 1;
    check(cp_window_fence(own->window, CP_NO_PRECEDE));
    if (above >= 0)
        check(cp_window_put(own->window, above, row_at(own, above, grid, rows_of(own, above) + 1),
                            own_row(own, grid, 1), bytes));
    if (below < own->ranks)
        check(cp_window_put(own->window, below, row_at(own, below, grid, 0),
                            own_row(own, grid, rows_of(own, own->rank)), bytes));
    check(cp_window_fence(own->window, CP_NO_STORE | CP_NO_SUCCEED));
}

static void relax(const band *own, size_t grid)
{
    for (size_t row = 1; row <= rows_of(own, own->rank); row++) {
        const double *up = own_row(own, grid, row - 1);
        const double *old = own_row(own, grid, row);
        const double *down = own_row(own, grid, row + 1);
        double *new = own_row(own, !grid, row);
        for (size_t column = 1; column <= own->side; column++)
            new[column] = (up[column] + down[column] + old[column - 1] + old[column + 1]) / 4;
    }
}

/* The sums are of integers, so their order does not matter. */
static void report(const band *own, size_t grid, cp_device *device)
{
    enum { MICRODEGREES, CHECKSUM, SUMS };
    uint64_t sums[SUMS] = {};
    uint64_t position = first_row(own, own->rank) * own->side;
    for (size_t row = 1; row <= rows_of(own, own->rank); row++) {
        const double *cells = own_row(own, grid, row);
        for (size_t column = 1; column <= own->side; column++) {
            uint64_t bits;
            memcpy(&bits, &cells[column], sizeof bits);
            sums[MICRODEGREES] += (uint64_t)(cells[column] * 1e6);
            sums[CHECKSUM] += bits * (2 * position++ + 1);
        }
    }
    check(cp_allreduce(device, sums, sums, SUMS, CP_UINT64, CP_SUM));
    if (own->rank == 0)
        printf("mean %.4f checksum %016" PRIx64 "\n",
               (double)sums[MICRODEGREES] / 1e6 / (double)(own->side * own->side), sums[CHECKSUM]);
}

int main(int argc, char **argv)
{
    if (argc > 3)
        errx(2, "usage: stencil [SIDE [STEPS]]");
    const size_t side = argc > 1 ? number(argv[1], SIDE_MAX) : 256;
    const size_t steps = argc > 2 ? number(argv[2], STEPS_MAX) : 1000;

    cp_job *job;
    check(cp_init(nullptr, &job));
    band own = {.rank = cp_rank(job), .ranks = cp_size(job), .side = side};
    if (side < (size_t)own.ranks) {
        check(cp_close(job));
        errx(2, "%d ranks need a side of at least %d", own.ranks, own.ranks);
    }
    cp_device *device;
    check(cp_device_open(job, nullptr, &device));
    open_band(&own, device);
    for (size_t step = 0; step < steps; step++) {
        exchange_halos(&own, step % 2);
        relax(&own, step % 2);
    }
    report(&own, steps % 2, device);
    check(cp_window_close(own.window));
    check(cp_close(job));
    return 0;
}
