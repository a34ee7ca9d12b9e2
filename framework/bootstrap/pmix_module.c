/* The only code that calls libpmix. */
#include "pmix_module.h"

#include <limits.h>
#include <pmix.h>
#include <stdlib.h>
#include <string.h>

static pmix_proc_t self;

static const char *outcome(pmix_status_t status)
{
    return status == PMIX_SUCCESS || status == PMIX_OPERATION_SUCCEEDED ? nullptr : PMIx_Error_string(status);
}

static pmix_proc_t member(pmix_rank_t rank)
{
    pmix_proc_t process = self;
    process.rank = rank;
    return process;
}

/* After success, the caller releases `value`. */
static pmix_status_t look_up(pmix_rank_t rank, const char *key, pmix_data_type_t type, pmix_value_t **value)
{
    const pmix_proc_t process = member(rank);
    const pmix_status_t status = PMIx_Get(&process, key, nullptr, 0, value);
    if (status != PMIX_SUCCESS || (*value)->type == type)
        return status;
    PMIX_VALUE_RELEASE(*value);
    return PMIX_ERR_TYPE_MISMATCH;
}

/* With no server, PMIx_Init makes a job of one rank but returns PMIX_ERR_UNREACH, and so this fails. */
static const char *init(cp_pmix_call *call)
{
    pmix_value_t *size;
    pmix_status_t status = PMIx_Init(&self, nullptr, 0);
    if (status == PMIX_SUCCESS)
        status = look_up(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, &size);
    if (status != PMIX_SUCCESS)
        return PMIx_Error_string(status);
    const uint32_t ranks = size->data.uint32;
    PMIX_VALUE_RELEASE(size);
    if (ranks > INT_MAX || self.rank >= ranks)
        return outcome(PMIX_ERR_BAD_PARAM);
    call->rank = (int)self.rank;
    call->ranks = (int)ranks;
    return nullptr;
}

static const char *put(cp_pmix_call *call)
{
    pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {.bytes = call->value, .size = call->size}};
    const pmix_status_t status = PMIx_Put(PMIX_GLOBAL, call->key, &value);
    return outcome(status == PMIX_SUCCESS ? PMIx_Commit() : status);
}

static const char *get(cp_pmix_call *call)
{
    pmix_value_t *value;
    const pmix_status_t status = look_up((pmix_rank_t)call->rank, call->key, PMIX_BYTE_OBJECT, &value);
    if (status != PMIX_SUCCESS)
        return PMIx_Error_string(status);
    call->value = value->data.bo.bytes;
    call->size = value->data.bo.size;
    value->data.bo = (pmix_byte_object_t){};
    PMIX_VALUE_RELEASE(value);
    return nullptr;
}

/* Always with data: Slurm 22.05 with PMIx 4.2 ends a fence without it as soon as one host's ranks have come. */
static const char *fence(cp_pmix_call *)
{
    const pmix_proc_t everyone = member(PMIX_RANK_WILDCARD);
    const pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
    return outcome(PMIx_Fence(&everyone, 1, &collect, 1));
}

static const char *finalize(cp_pmix_call *)
{
    return outcome(PMIx_Finalize(nullptr, 0));
}

__attribute__((visibility("default"))) const cp_pmix_module cp_pmix_entries = {
    .abi = CP_PMIX_MODULE_ABI,
    .init = init,
    .put = put,
    .get = get,
    .fence = fence,
    .finalize = finalize,
};
