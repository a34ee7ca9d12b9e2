SHELL_TESTS += %D%/listings.sh %D%/references.sh
