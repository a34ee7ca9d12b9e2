SHELL_TESTS += %D%/components.sh %D%/self.sh %D%/particular.sh %D%/extremes.sh
EXTRA_DIST += %D%/suite.sh %D%/bounds.sh %D%/soak.sh %D%/races.sh

check_LTLIBRARIES += %D%/libfixture.la
%C%_libfixture_la_SOURCES = %D%/fixture.c %D%/fixture.h %D%/letters.c %D%/letters.h %D%/letters_mix.c \
	%D%/traffic.c %D%/traffic.h
%C%_libfixture_la_SOURCES += %D%/exposed.c %D%/exposed.h
CONFORMANCE_LIBS = %D%/libfixture.la $(LDADD)

check_PROGRAMS += %D%/arguments
%C%_arguments_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/backlog
%C%_backlog_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/batching
%C%_batching_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/slow_launcher
%C%_slow_launcher_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/closing
%C%_closing_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/collectives
%C%_collectives_SOURCES = %D%/collectives.c %D%/barriers.c %D%/barriers.h
%C%_collectives_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/completions
%C%_completions_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/composing
%C%_composing_SOURCES = %D%/composing.c %D%/composing.h %D%/composing_delivery.c %D%/composing_destinations.c \
	%D%/composing_prepared.c
%C%_composing_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/contention
%C%_contention_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/failure
%C%_failure_LDADD = $(FAULT_LIBS)
check_PROGRAMS += %D%/flood
%C%_flood_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/host_loop
%C%_host_loop_SOURCES = %D%/host_loop.c %D%/event_loop.c %D%/event_loop.h
%C%_host_loop_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/hosting
%C%_hosting_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/huge
%C%_huge_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/late
%C%_late_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/stalls
%C%_stalls_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/message_tuning
%C%_message_tuning_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/one_sided
%C%_one_sided_SOURCES = %D%/rma/atomics.c %D%/rma/cases.h %D%/rma/completions.c %D%/rma/errors.c %D%/rma/groups.c \
    %D%/rma/main.c %D%/rma/model.c %D%/rma/regions.c %D%/rma/threads.c %D%/rma/transfers.c %D%/rma/ways.c
%C%_one_sided_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/one_sided_huge
%C%_one_sided_huge_SOURCES = %D%/rma/huge.c
%C%_one_sided_huge_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/order
%C%_order_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/pools
%C%_pools_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/process
%C%_process_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/reductions
%C%_reductions_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/replies
%C%_replies_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/shm_denied
%C%_shm_denied_SOURCES = %D%/shm_denied.c %D%/cross_memory.c %D%/cross_memory.h
%C%_shm_denied_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/shm_absence
%C%_shm_absence_SOURCES = %D%/shm_absence.c %D%/cross_memory.c
%C%_shm_absence_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/shm_payloads
%C%_shm_payloads_SOURCES = %D%/shm_payloads.c %D%/cross_memory.c
%C%_shm_payloads_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/shm_unhelped
%C%_shm_unhelped_SOURCES = %D%/shm_unhelped.c %D%/cross_memory.c
%C%_shm_unhelped_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/shm_tuning
%C%_shm_tuning_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/short_ways
%C%_short_ways_SOURCES = %D%/short/cases.h %D%/short/fetches.c %D%/short/main.c %D%/short/payloads.c %D%/short/tags.c \
	%D%/short/windows.c %D%/short/words.c %D%/window/common.c
%C%_short_ways_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/sizes
%C%_sizes_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/tag_limits
%C%_tag_limits_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/tags
%C%_tags_SOURCES = %D%/tags.c %D%/tags.h %D%/tag_model.c %D%/tags_ahead.c %D%/tags_medium.c
%C%_tags_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/threads
%C%_threads_SOURCES = %D%/threads.c %D%/event_loop.c %D%/event_loop.h
%C%_threads_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/tuning
%C%_tuning_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/waiting
%C%_waiting_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/network
%C%_network_LDADD = $(CONFORMANCE_LIBS)
check_PROGRAMS += %D%/window_table
%C%_window_table_SOURCES = %D%/window_table.c framework/plugin/children.c framework/plugin/inheritable.c
%C%_window_table_CPPFLAGS = $(libcommparams_la_CPPFLAGS)

check_PROGRAMS += %D%/windows %D%/window_failure
%C%_windows_SOURCES = %D%/window/main.c %D%/window/common.c %D%/window/common.h %D%/window/active.c \
	%D%/window/flavors.c %D%/window/locks.c %D%/window/model.c %D%/window/operations.c %D%/window/progress.c \
	%D%/window/properties.c %D%/window/threads.c
%C%_windows_LDADD = $(CONFORMANCE_LIBS)
%C%_window_failure_SOURCES = %D%/window/failure.c %D%/window/common.c
%C%_window_failure_LDADD = $(FAULT_LIBS)
C_TESTS += %D%/window/pollers
%C%_window_pollers_LDADD = $(CONFORMANCE_LIBS)

## Without -rpath, libtool builds no shared object for a library that is not installed.
check_LTLIBRARIES += %D%/commparams_mocknet.la
%C%_commparams_mocknet_la_SOURCES = %D%/mocknet.c %D%/mocknet.h %D%/mocknet_rdma.c
%C%_commparams_mocknet_la_LDFLAGS = $(MODULE_FLAGS) -rpath $(componentdir)
