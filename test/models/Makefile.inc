SHELL_TESTS += %D%/models.sh
EXTRA_DIST += %D%/ring.pml %D%/sleep.pml %D%/threads.pml
