/* The sweeps of commparams_bench on any MPI, for comparison. MPI's default error handlers end the job, so no result is
 * checked. Not installed: docs/benchmark.md has the command that builds it. */
#include "../sweep/common.h"

#include <mpi.h>
#include <stdlib.h>
#include <string.h>

enum { DATA_TAG, NOTICE_TAG, TARGET = 1 };

static MPI_Request *requests;
static int request_count;
static MPI_Win window = MPI_WIN_NULL;

/* The source of a transfer, as a count and a type. */
typedef struct layout {
    int count;
    MPI_Datatype type;
} layout;

/* A vector type is made once for each size, in the steps that warm up. */
static layout current_layout(void)
{
    static MPI_Datatype vector;
    static size_t vector_size;
    if (sweep_has(SWEEP_SUM))
        return (layout){(int)(sweep.size / SWEEP_WORD), MPI_UINT64_T};
    if (!sweep_has(SWEEP_STRIDED) || sweep.size == 0)
        return (layout){(int)sweep.size, MPI_BYTE};
    if (vector_size != sweep.size) {
        if (vector_size)
            MPI_Type_free(&vector);
        MPI_Type_vector((int)(sweep.size / SWEEP_BLOCK), SWEEP_BLOCK, SWEEP_STRIDE, MPI_BYTE, &vector);
        MPI_Type_commit(&vector);
        vector_size = sweep.size;
    }
    return (layout){1, vector};
}

/* ---- Steering ---- */

static void synchronise_window(void)
{
    if (window != MPI_WIN_NULL)
        MPI_Win_sync(window);
}

static void barrier(void)
{
    synchronise_window();
    MPI_Barrier(MPI_COMM_WORLD);
}

static void maximum(double *values, int count)
{
    MPI_Allreduce(MPI_IN_PLACE, values, count, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    synchronise_window();
}

static void notify(int rank)
{
    MPI_Send(nullptr, 0, MPI_BYTE, rank, NOTICE_TAG, MPI_COMM_WORLD);
}

static void await(int rank)
{
    MPI_Recv(nullptr, 0, MPI_BYTE, rank, NOTICE_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

/* ---- Messages ---- */

static unsigned char *open_plain(unsigned char *heap, size_t)
{
    requests = sweep_allocate((size_t)sweep.ranks * SWEEP_BURST_MAX, sizeof(MPI_Request));
    return heap;
}

static void close_plain(void)
{
    free(requests);
}

static void send_one(int rank)
{
    const layout data = current_layout();
    MPI_Send(sweep.out, data.count, data.type, rank, DATA_TAG, MPI_COMM_WORLD);
}

static void receive_one(int rank)
{
    MPI_Recv(sweep_slot(rank), (int)sweep.size, MPI_BYTE, rank, DATA_TAG, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void post_sends(int rank, int count)
{
    const layout data = current_layout();
    while (count--)
        MPI_Isend(sweep.out, data.count, data.type, rank, DATA_TAG, MPI_COMM_WORLD, &requests[request_count++]);
}

static void post_receives(int rank, int count)
{
    while (count--)
        MPI_Irecv(sweep_slot(rank), (int)sweep.size, MPI_BYTE, rank, DATA_TAG, MPI_COMM_WORLD,
                  &requests[request_count++]);
}

static void wait_for_all(void)
{
    /* Passed directly, MPICH's constant looks to gcc like an array that is too small. */
    MPI_Status *volatile ignored = MPI_STATUSES_IGNORE;
    MPI_Waitall(request_count, requests, ignored);
    request_count = 0;
}

/* ---- One-sided access ---- */

static unsigned char *open_window(unsigned char *heap, size_t bytes)
{
    const MPI_Aint exposed = sweep.rank == TARGET ? (MPI_Aint)bytes : 0;
    unsigned char *base = heap;
    if (sweep_has(SWEEP_ALLOCATED))
        MPI_Win_allocate(exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, (void *)&base, &window);
    else
        MPI_Win_create(heap, exposed, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    MPI_Win_lock_all(0, window);
    return exposed ? base : heap;
}

static void close_window(void)
{
    MPI_Win_unlock_all(window);
    MPI_Win_free(&window);
}

static void post_accesses(int rank, int count)
{
    const layout data = current_layout();
    const MPI_Aint displacement = (sweep_has(SWEEP_GET) ? sweep.out : sweep.in) - sweep.home;
    if (sweep_has(SWEEP_GET))
        while (count--)
            MPI_Get(sweep.in, data.count, data.type, rank, displacement, data.count, data.type, window);
    else if (sweep_has(SWEEP_SUM))
        while (count--)
            MPI_Accumulate(sweep.out, data.count, data.type, rank, displacement, data.count, data.type, MPI_SUM,
                           window);
    else
        while (count--)
            MPI_Put(sweep.out, data.count, data.type, rank, displacement, data.count, data.type, window);
}

static void flush(void)
{
    MPI_Win_flush(TARGET, window);
}

/* ---- Collectives ---- */

static void timed_barrier(int)
{
    MPI_Barrier(MPI_COMM_WORLD);
}

static void broadcast(int root)
{
    MPI_Bcast(sweep.rank == root ? sweep.out : sweep.in, (int)sweep.size, MPI_BYTE, root, MPI_COMM_WORLD);
}

static void allgather(int)
{
    MPI_Allgather(sweep.out, (int)sweep.size, MPI_BYTE, sweep.in, (int)sweep.size, MPI_BYTE, MPI_COMM_WORLD);
}

static void allreduce(int)
{
    const layout data = current_layout();
    MPI_Allreduce(sweep.out, sweep.in, data.count, data.type, MPI_SUM, MPI_COMM_WORLD);
}

/* ---- The program ---- */

static const sweep_driver messages = {.open = open_plain,
                                      .close = close_plain,
                                      .send = send_one,
                                      .receive = receive_one,
                                      .post = post_sends,
                                      .post_receives = post_receives,
                                      .finish = wait_for_all};
static const sweep_driver windows = {
    .open = open_window, .close = close_window, .post = post_accesses, .finish = flush};
static const sweep_driver barriers = {.open = open_plain, .close = close_plain, .send = timed_barrier};
static const sweep_driver broadcasts = {.open = open_plain, .close = close_plain, .send = broadcast};
static const sweep_driver allgathers = {.open = open_plain, .close = close_plain, .send = allgather};
static const sweep_driver allreduces = {.open = open_plain, .close = close_plain, .send = allreduce};

static const sweep_curve curves[] = {
    SWEEP_COMMON("latency", sweep_round_trips, messages, 0, "MPI_Send and MPI_Recv, one way"),
    SWEEP_COMMON("bandwidth", sweep_bursts, messages, 0, "bursts of MPI_Isend into posted receives"),
    SWEEP_COMMON("strided_latency", sweep_round_trips, messages, SWEEP_STRIDED,
                 "one way, from a vector type to contiguous memory"),
    SWEEP_COMMON("strided_bandwidth", sweep_bursts, messages, SWEEP_STRIDED, "bursts of the same"),
    SWEEP_COMMON("busy_sender", sweep_busy_sender, messages, 0,
                 "from asking to arrival, if the sender computes after MPI_Isend"),
    SWEEP_COMMON("many_to_one", sweep_many_to_one, messages, 0, "bursts from all ranks to the last"),
    SWEEP_COMMON("all_to_all", sweep_all_to_all, messages, 0, "a message from every rank to every other"),
    SWEEP_COMMON_CURVES(windows, barriers, broadcasts, allgathers, allreduces),
};

static const sweep_library library = {.curves = curves,
                                      .curve_count = SWEEP_COUNT(curves),
                                      .barrier = barrier,
                                      .maximum = maximum,
                                      .notify = notify,
                                      .await = await};

static sweep_options parse_arguments(int argc, char **argv)
{
    static const struct option known[] = {SWEEP_LONG_OPTIONS, {"help", no_argument, nullptr, 'h'}, {0}};
    sweep_options options = sweep_defaults;
    for (int option; (option = getopt_long(argc, argv, "", known, nullptr)) != -1;) {
        if (option == 'h') {
            printf("Usage: mpiexec -n RANKS %s [OPTION]... [CURVE]...\n"
                   "Measures an MPI as `commparams_bench --sweep` measures commparams.\n\n%s",
                   argv[0], sweep_options_help);
            exit(EXIT_SUCCESS);
        }
        sweep_take_option(&options, option, optarg);
    }
    options.words = argv + optind;
    options.word_count = (size_t)(argc - optind);
    return options;
}

int main(int argc, char **argv)
{
    const sweep_options options = parse_arguments(argc, argv);
    sweep.library = &library;
    sweep_before_job(&options);

    char version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    MPI_Init(nullptr, nullptr);
    MPI_Comm_rank(MPI_COMM_WORLD, &sweep.rank);
    MPI_Comm_size(MPI_COMM_WORLD, &sweep.ranks);
    MPI_Get_library_version(version, &length);
    version[strcspn(version, ",\n")] = '\0';
    const int status = sweep_run(&options, version, "");
    MPI_Finalize();
    return status;
}
