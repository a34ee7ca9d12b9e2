/* The launcher's command line. */
#ifndef COMMPARAMS_RUN_OPTIONS_H
#define COMMPARAMS_RUN_OPTIONS_H

struct options {
    int ranks;
    int grace_milliseconds; /* Between asking the ranks to end and killing them. */
    bool keep_going;
    bool bind;
    bool show_binding;
    char **command; /* The program and its arguments, ended by NULL. */
};

/* Exits after --help, --version or a mistake. Puts --param and --param-file into the environment for the ranks. */
struct options options_parse(int argc, char **argv);

#endif
