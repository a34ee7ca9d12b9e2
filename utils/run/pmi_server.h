/* The server's side of the PMI-1 wire protocol, as MPICH's Hydra speaks it. Never blocks. */
#ifndef COMMPARAMS_RUN_PMI_SERVER_H
#define COMMPARAMS_RUN_PMI_SERVER_H

struct pmi_server;

struct pmi_outcome {
    enum {
        PMI_SERVED,
        PMI_HUNG_UP,  /* The rank closed its end. Barriers still wait for it until pmi_server_rank_gone. */
        PMI_ABORTED,  /* The rank asks for the job to end with `exit_status`. */
        PMI_VIOLATED, /* The rank did `violation`, which is valid until the next call. */
    } kind;
    int exit_status;
    const char *violation;
};

struct pmi_server *pmi_server_create(int ranks);
void pmi_server_destroy(struct pmi_server *server);

/* The server owns the socket from here on, and closes it after any outcome but PMI_SERVED. */
void pmi_server_attach(struct pmi_server *server, int rank, int socket);

/* Answers what the rank has sent. Does nothing if that is nothing, or if its socket is closed. */
struct pmi_outcome pmi_server_serve(struct pmi_server *server, int rank);

/* The barrier under way, and every later one, is answered with an error. May be repeated. */
void pmi_server_rank_gone(struct pmi_server *server, int rank);

#endif
