/* A runtime that hands its own registry to a job.  test-ranks: 2 */
#include "../harness/tap.h"

#include <commparams.h>

#include <stdlib.h>

static const cp_param_spec table[] = {
    {.name = "myrt_block", .type = CP_PARAM_SIZE, .flags = CP_PARAM_WIRE, .default_value = "1k"},
    {.name = nullptr},
};

/* The registry is gone before the job is used. */
static cp_status start(const char *block, cp_job **job)
{
    cp_params *params;
    CHECK(!setenv("MYRT_BLOCK", block, 1));
    CHECK_OK(cp_params_create(&params));
    CHECK_OK(cp_params_register(params, "myrt", table));
    CHECK_OK(cp_params_add_prefix(params, "myrt"));
    CHECK_OK(cp_params_set_default(params, "shm_lanes_max", "3"));
    CHECK_OK(cp_params_set(params, "strict", "on"));
    const cp_status status = cp_init(&(cp_job_options){CP_STRUCT(cp_job_options), .params = params}, job);
    cp_params_destroy(params);
    return status;
}

static void its_parameters_and_defaults_reach_the_job_and_must_agree(void)
{
    cp_job *job;
    cp_device *device;
    CHECK_OK(start("2k", &job));
    CHECK_OK(cp_device_open(job, nullptr, &device));
    CHECK_TEXT(cp_params_find(cp_device_params(device), "myrt_block")->value, "2KiB");
    CHECK_TEXT(cp_params_find(cp_device_params(device), "shm_lanes_max")->value, "3");
    const int rank = cp_rank(job);
    CHECK_OK(cp_close(job));

    CHECK_STATUS(start(rank ? "4k" : "2k", &job), CP_ERR_PARAMETER);
    CHECK_CONTAINS(cp_last_error(), "myrt_block, but rank 0 has 2KiB (environment variable MYRT_BLOCK) and rank 1");
}

int main(void)
{
    TAP_CASE(its_parameters_and_defaults_reach_the_job_and_must_agree);
    return tap_done();
}
