/* What the descriptor declares and the backend acts on. */
#ifndef OFI_SETTINGS_H
#define OFI_SETTINGS_H

enum { OFI_SCORE_RDMA = 70, OFI_SCORE_SHM = 60, OFI_SCORE_TCP = 25, OFI_SCORE_OTHER = 10 };

/* The bits of ofi_lock_mode. */
#define OFI_CALL_NAMES "send,recv,poll,mr"
typedef enum ofi_call {
    OFI_CALL_SEND = 1 << 0,
    OFI_CALL_RECV = 1 << 1,
    OFI_CALL_POLL = 1 << 2,
    OFI_CALL_MR = 1 << 3,
    OFI_CALL_ANY = (1 << 4) - 1
} ofi_call;

/* The values of ibv_td_strategy. */
#define OFI_LOCK_SCOPE_NAMES "per_qp,all_qp,none"
typedef enum ofi_lock_scope { OFI_SCOPE_PEER, OFI_SCOPE_DEVICE, OFI_SCOPE_PROVIDER } ofi_lock_scope;

#endif
