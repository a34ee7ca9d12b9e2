/* Starts a job, and prints on rank 0 every parameter with its chain of settings, fields separated by tabs. */
#include <commparams.h>

#include <err.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    setlinebuf(stderr); /* errx writes in pieces, which would mingle with those of other ranks. */
    cp_job *job;
    if (cp_init(&(cp_job_options){CP_STRUCT(cp_job_options), .argc = &argc, .argv = argv}, &job) < 0)
        errx(1, "init failed: %s", cp_last_error());
    const cp_param_info *info;
    for (size_t i = 0; cp_rank(job) == 0 && (info = cp_params_at(cp_job_params(job), i)); i++) {
        printf("%s\t%s", info->spec->name, info->requested);
        for (const cp_param_source *source = info->source; source; source = source->shadows)
            printf("\t%s\t%s", source->value, source->origin);
        putchar('\n');
    }
    if (cp_close(job) < 0)
        errx(1, "close failed: %s", cp_last_error());
    return 0;
}
