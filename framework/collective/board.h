/* Memory that the ranks of one host map, in which a barrier's signal is one store for all its targets.
 *
 * No agreement is needed to start using it. A rank that has the board marks every round there, and looks there as well
 * as at its records. Others stop sending it records once they have seen one of its marks. */
#ifndef CP_COLLECTIVE_BOARD_H
#define CP_COLLECTIVE_BOARD_H

#include "rma/rma.h"

/* What has gone wrong so far, and on which rank. */
typedef struct cp_trouble {
    int32_t status;
    int32_t rank;
} cp_trouble;

/* What a rank writes rarely, and so stays in its readers' caches. It can be one barrier ahead of them. */
typedef struct cp_board_note {
    _Atomic uint64_t first; /* The first barrier that it marked, or 0. */
    _Atomic cp_trouble trouble[2];
} cp_board_note;

/* Entries are indexed by round times the job's size, plus rank. */
typedef struct cp_board {
    cp_device *device;
    size_t entries;
    const cp_remote *remote;
    _Atomic uint64_t *marks; /* The last barrier in which the rank reached the round. NULL until it is mapped. */
    cp_board_note *notes;
} cp_board;

/* Makes ready to receive a board. */
void cp_board_expect(cp_board *board, cp_device *device, size_t rounds);

/* Whether the component that joins this rank to that one maps memory, and so can wake it for a mark. */
bool cp_board_reaches(const cp_device *device, int rank);

/* The lowest rank of a host makes the board and sends its key to the others. Where that fails there is none. */
void cp_board_share(cp_board *board);

static inline void cp_board_mark(const cp_board *board, size_t entry, uint64_t barrier, cp_trouble trouble)
{
    cp_board_note *note = &board->notes[entry];
    if (CP_UNLIKELY(!atomic_load_explicit(&note->first, memory_order_relaxed)))
        atomic_store(&note->first, barrier);
    const cp_trouble noted = atomic_load_explicit(&note->trouble[barrier % 2], memory_order_relaxed);
    if (CP_UNLIKELY(noted.status != CP_OK || trouble.status != CP_OK))
        atomic_store(&note->trouble[barrier % 2], trouble);
    atomic_store_explicit(&board->marks[entry], barrier, memory_order_release);
}

static inline bool cp_board_is_read_by(const cp_board *board, size_t entry)
{
    return atomic_load_explicit(&board->notes[entry].first, memory_order_relaxed) != 0;
}

/* Whether the entry has been marked for that barrier, and if so with what trouble. */
static inline bool cp_board_shows(const cp_board *board, size_t entry, uint64_t barrier, cp_trouble *trouble)
{
    if (atomic_load_explicit(&board->marks[entry], memory_order_acquire) < barrier ||
        atomic_load_explicit(&board->notes[entry].first, memory_order_relaxed) > barrier)
        return false;
    *trouble = atomic_load(&board->notes[entry].trouble[barrier % 2]);
    return true;
}

/* Its maker frees it on leaving after a failure, which wipes the marks. */
static inline bool cp_board_is_gone(const cp_board *board)
{
    return !cp_remote_is_live(board->remote);
}

#endif
